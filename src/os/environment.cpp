#include "os/environment.hpp"

#include "util/safe_setenv.hpp"

#include <fmt/core.h>
#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>

namespace moor::os {
namespace {

bool defines(std::string_view entry, std::string_view name)
{
    return entry.starts_with(name) && entry.substr(name.size()).starts_with('=');
}

} // namespace

Environment copy_environment(const char* const* entries)
{
    Environment environment;
    while (entries != nullptr && *entries != nullptr) {
        environment.emplace_back(*entries++);
    }
    return environment;
}

Environment own_environment()
{
    Environment environment = copy_environment(environ);
    std::erase_if(environment, is_private_default);
    return environment;
}

std::optional<std::string> get_variable(const Environment& environment, std::string_view name)
{
    for (const std::string& entry : environment) {
        if (defines(entry, name)) {
            return entry.substr(name.size() + 1);
        }
    }
    return std::nullopt;
}

void set_variable(Environment& environment, std::string_view name, std::string_view value)
{
    unset_variable(environment, name);
    environment.push_back(fmt::format("{}={}", name, value));
}

void set_variables(Environment& environment, const Environment& entries)
{
    for (const std::string& entry : entries) {
        unset_variable(environment, std::string_view(entry).substr(0, entry.find('=')));
        environment.push_back(entry);
    }
}

void unset_variable(Environment& environment, std::string_view name)
{
    std::erase_if(environment, [&](const std::string& entry) { return defines(entry, name); });
}

bool name_matches(const std::string& entry, std::initializer_list<const char*> patterns)
{
    const std::string name = entry.substr(0, entry.find('='));
    return std::ranges::any_of(patterns,
                               [&](const char* pattern) { return fnmatch(pattern, name.c_str(), 0) == 0; });
}

bool is_login_variable(const std::string& entry)
{
    return name_matches(
        entry, {"HOST", "HOSTNAME", "SSH_*", "XDG_RUNTIME_DIR", "XDG_SESSION_*", "DBUS_SESSION_BUS_ADDRESS"});
}

void unset_variables(Environment& environment, std::initializer_list<const char*> patterns)
{
    std::erase_if(environment, [&](const std::string& entry) { return name_matches(entry, patterns); });
}

} // namespace moor::os
