#include "survey/node_files.hpp"

#include "os/kernel_file.hpp"
#include "os/sysfs.hpp"
#include "util/parse_values.hpp"

#include <fmt/core.h>

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <cstring>

namespace moor::survey {

NodeFiles NodeFiles::from_lines(const std::vector<std::string>& lines)
{
    NodeFiles files;
    files.root_.reset();
    for (const std::string_view line : lines) {
        const std::size_t equals = std::min(line.find('='), line.size());
        files.texts_[std::string(trim(line.substr(0, equals)))] =
            trim(line.substr(std::min(equals + 1, line.size())));
    }
    return files;
}

template <class Reader>
std::string NodeFiles::text_of(const std::string& path, Reader read_real)
{
    if (!root_) {
        const auto found = texts_.find(path);
        return found != texts_.end() ? found->second : "";
    }
    std::string text = read_real(*root_ + path);
    if (!text.empty()) {
        texts_[path] = text;
    }
    return text;
}

std::string NodeFiles::read(const std::string& path)
{
    return text_of(path, os::read_kernel_file);
}

std::string NodeFiles::link_name(const std::string& path)
{
    return text_of(path, [](const std::string& real) {
        char buffer[PATH_MAX];
        const ssize_t length = readlink(real.c_str(), buffer, sizeof buffer);
        const std::string target(buffer, std::max<ssize_t>(length, 0));
        return target.substr(target.rfind('/') + 1);
    });
}

std::string NodeFiles::real_path(const std::string& folder)
{
    // The dot keeps the answer apart from that of link_name.
    return text_of(folder + "/.", [](const std::string& real) {
        char buffer[PATH_MAX];
        return std::string(realpath(real.c_str(), buffer) != nullptr ? buffer : "");
    });
}

bool NodeFiles::can_open(const std::string& path)
{
    const auto mode_of = [](const std::string& real) {
        return access(real.c_str(), R_OK | W_OK) == 0 ? "rw" : "";
    };
    return text_of(path, mode_of) == "rw";
}

std::vector<std::string> NodeFiles::list(const std::string& folder)
{
    const std::string prefix = folder + "/";
    std::vector<std::string> names;
    if (root_) {
        names = os::list_folder(*root_ + folder);
        for (const std::string& name : names) {
            texts_.try_emplace(prefix + name);
        }
        return names;
    }
    for (auto file = texts_.lower_bound(prefix); file != texts_.end() && file->first.starts_with(prefix);
         ++file) {
        const std::string rest = file->first.substr(prefix.size());
        names.push_back(rest.substr(0, rest.find('/')));
    }
    std::ranges::sort(names, [](const std::string& one, const std::string& other) {
        return strverscmp(one.c_str(), other.c_str()) < 0;
    });
    names.erase(std::unique(names.begin(), names.end()), names.end());
    return names;
}

std::vector<std::string> NodeFiles::lines() const
{
    std::vector<std::string> lines;
    for (const auto& [path, text] : texts_) {
        const auto inside = texts_.lower_bound(path + "/");
        if (!text.empty()) {
            lines.push_back(fmt::format("{} = {}", path, text));
        } else if (inside == texts_.end() || !inside->first.starts_with(path + "/")) {
            lines.push_back(path);
        }
    }
    return lines;
}

} // namespace moor::survey
