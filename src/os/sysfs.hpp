// Lists folders in sysfs. A missing or unreadable folder is no error.
#pragma once

#include <string>
#include <vector>

namespace moor::os {

// The names in a folder, in version order: mlx5_2 comes before mlx5_10.
std::vector<std::string> list_folder(const std::string& path);

} // namespace moor::os
