// Reading the small files of /proc and /sys, where whatever is missing or unreadable is simply not known.
#pragma once

#include <string>

namespace moor::os {

// Up to a page, without surrounding space. Empty if it cannot be read.
std::string read_kernel_file(const std::string& path);

} // namespace moor::os
