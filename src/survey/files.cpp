#include "survey/files.hpp"

#include "base/descriptor.hpp"
#include "base/text.hpp"

#include <dirent.h>
#include <fcntl.h>

#include <cstdlib>

namespace moor::survey {

std::string read_line(const std::string& path)
{
    char text[256];
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    const ssize_t length = file ? read(file.get(), text, sizeof text) : 0;
    return length > 0 ? std::string(trim({text, static_cast<std::size_t>(length)})) : "";
}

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

} // namespace moor::survey
