// Reading sysfs, where whatever is missing or unreadable is simply not known.
#pragma once

#include <string>
#include <vector>

namespace moor::survey {

// Without surrounding space. Empty if it cannot be read.
std::string read_line(const std::string& path);

// The names in a folder, with numbers in them in numerical order.
std::vector<std::string> list_folder(const std::string& path);

} // namespace moor::survey
