#include "mpi/object/info.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <cstdio>

namespace moor::mpi {
namespace {

// The process's command line, cut to what an info value can hold.
std::vector<std::string> own_command_line()
{
    char text[2 * MPI_MAX_INFO_VAL + 1] = {};
    std::size_t size = 0;
    if (std::FILE* file = std::fopen("/proc/self/cmdline", "re")) {
        size = std::fread(text, 1, sizeof text - 1, file);
        std::fclose(file);
    }
    std::vector<std::string> words;
    for (std::size_t start = 0; start < size; start += words.back().size() + 1) {
        words.emplace_back(text + start);
    }
    return words;
}

} // namespace

void Info::define_predefined()
{
    const auto info = make_ref<Info>();
    info->set_command(own_command_line());

    if (utsname system = {}; uname(&system) == 0) {
        info->set("host", system.nodename);
        info->set("arch", system.machine);
    }
    if (char folder[MPI_MAX_INFO_VAL]; getcwd(folder, sizeof folder) != nullptr) {
        info->set("wdir", folder);
    }
    predefine(MPI_INFO_ENV, info);
}

Info& Info::environment()
{
    return *find<Info>(MPI_INFO_ENV);
}

void Info::set_command(std::span<const std::string> words)
{
    if (words.empty()) {
        return;
    }
    std::string arguments;
    for (std::size_t i = 1; i < words.size(); i++) {
        arguments += (i > 1 ? " " : "") + words[i];
    }
    set("command", words[0].substr(0, MPI_MAX_INFO_VAL - 1));
    if (arguments.empty()) {
        remove("argv");
    } else {
        set("argv", arguments.substr(0, MPI_MAX_INFO_VAL - 1));
    }
}

std::optional<std::string_view> Info::get(std::string_view key) const
{
    for (const Entry& entry : entries_) {
        if (entry.first == key) {
            return entry.second;
        }
    }
    return std::nullopt;
}

Ref<Info> Info::copy() const
{
    auto other = make_ref<Info>();
    other->entries_ = entries_;
    return other;
}

void Info::set(std::string_view key, std::string_view value)
{
    for (Entry& entry : entries_) {
        if (entry.first == key) {
            entry.second = value;
            return;
        }
    }
    entries_.emplace_back(key, value);
}

bool Info::remove(std::string_view key)
{
    return std::erase_if(entries_, [&](const Entry& entry) { return entry.first == key; }) != 0;
}

} // namespace moor::mpi
