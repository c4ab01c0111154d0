#include "survey/slurm_conf.hpp"

#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>
#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <memory>

namespace moor::survey {
namespace {

using Words = std::vector<std::string>;

// Where packages and `make install` put slurm.conf, and where a configless slurmd keeps its copy.
constexpr const char* usual_paths[] = {"/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf",
                                       "/usr/local/etc/slurm.conf", "/run/slurm/conf/slurm.conf"};

// Empty on a node with no Slurm.
std::string find_configuration()
{
    if (const char* named = std::getenv("SLURM_CONF"); named != nullptr && *named != '\0') {
        return named;
    }
    const auto found =
        std::ranges::find_if(usual_paths, [](const char* path) { return access(path, F_OK) == 0; });
    return found != std::end(usual_paths) ? *found : "";
}

std::string relative_to(const std::string& file, const std::string& name)
{
    return name.starts_with('/') ? name : file.substr(0, file.rfind('/') + 1) + name;
}

// Appends the words of each line of slurm.conf or plugstack.conf. Each included file is read only once.
void read_lines(const std::string& path, std::vector<Words>& lines, std::vector<std::string>& seen)
{
    if (std::ranges::find(seen, path) != seen.end()) {
        return;
    }
    seen.push_back(path);
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
        line.erase(0, line.starts_with("\xef\xbb\xbf") ? 3 : 0);
        Words words = split(line.substr(0, line.find('#')), " \t\r");
        glob_t matches = {};
        if (words.size() < 2 || lowercase(words[0]) != "include") {
            lines.push_back(std::move(words));
        } else if (glob(relative_to(path, words[1]).c_str(), 0, nullptr, &matches) == 0) {
            for (const char* match : std::span(matches.gl_pathv, matches.gl_pathc)) {
                const std::unique_ptr<char, void (*)(void*)> real(realpath(match, nullptr), std::free);
                read_lines(real ? real.get() : match, lines, seen);
            }
        }
        globfree(&matches);
    }
}

std::vector<Words> read_lines(const std::string& path)
{
    std::vector<Words> lines;
    std::vector<std::string> seen;
    read_lines(path, lines, seen);
    return lines;
}

std::string value_of(const std::vector<Words>& lines, std::string_view lowercase_key, std::string value)
{
    for (const Words& line : lines) {
        const Words parts = split(join(line, " "), " =\"");
        if (parts.size() > 1 && lowercase(parts[0]) == lowercase_key) {
            value = parts[1];
        }
    }
    return value;
}

// Empty if it is in none of the folders.
std::string find_plugin(const std::string& folders, std::string_view name)
{
    for (const std::string& folder : split(folders, ":")) {
        if (std::string path = fmt::format("{}/{}", folder, name); access(path.c_str(), F_OK) == 0) {
            return path;
        }
    }
    return "";
}

} // namespace

SlurmSetup read_slurm_setup()
{
    SlurmSetup setup;
    setup.configuration = find_configuration();
    if (setup.configuration.empty()) {
        return setup;
    }
    const std::vector<Words> lines = read_lines(setup.configuration);
    const std::string folders = value_of(lines, "plugindir", "");
    setup.plugstack = relative_to(setup.configuration, value_of(lines, "plugstackconfig", "plugstack.conf"));
    setup.is_configless = setup.configuration.ends_with("/conf-cache/slurm.conf") ||
                          setup.configuration.starts_with("/run/slurm/conf/");
    setup.mpi_default = value_of(lines, "mpidefault", "none");
    setup.mpi_plugin = find_plugin(folders, "mpi_moor.so");
    for (const Words& line : read_lines(setup.plugstack)) {
        if (line.size() >= 2 && line[1].ends_with("spank_moor.so") && !setup.spank_plugin) {
            const std::string found = line[1].starts_with('/') ? "" : find_plugin(folders, line[1]);
            setup.spank_plugin = found.empty() ? line[1] : found;
            setup.plugin_arguments.assign(line.begin() + 2, line.end());
        }
    }
    return setup;
}

} // namespace moor::survey
