#include "os/sysfs.hpp"

#include <dirent.h>

#include <cstdlib>

namespace moor::os {

std::vector<std::string> list_folder(const std::string& path)
{
    const auto visible = [](const dirent* entry) { return entry->d_name[0] != '.' ? 1 : 0; };
    dirent** entries = nullptr;
    const int count = scandir(path.c_str(), &entries, visible, versionsort);
    std::vector<std::string> names;
    for (int index = 0; index < count; ++index) {
        names.emplace_back(entries[index]->d_name);
        std::free(entries[index]);
    }
    std::free(entries);
    return names;
}

} // namespace moor::os
