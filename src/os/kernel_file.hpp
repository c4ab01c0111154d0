// Reads the small files of /proc and /sys. A missing or unreadable file is no error.
#pragma once

#include <string>

namespace moor::os {

// Up to a page of the file, without surrounding space. Empty if it cannot be read.
std::string read_kernel_file(const std::string& path);

} // namespace moor::os
