// Reading sysfs, where whatever is missing or unreadable is simply not known.
#pragma once

#include <string>
#include <vector>

namespace moor::os {

// The names in a folder, with numbers in them in numerical order.
std::vector<std::string> list_folder(const std::string& path);

} // namespace moor::os
