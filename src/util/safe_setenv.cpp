#include "util/safe_setenv.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <vector>

namespace moor {
namespace {

constexpr std::string_view private_default_mark = "MOOR_RANK_PROPOSED_";

// No array is ever freed, because there is no way to know when its last reader has finished.
struct PublishedLists {
    std::mutex mutex;
    std::list<std::string> entries;
    std::list<std::vector<char*>> lists;
};

// Installs a copy of `environ` without the removed entries. `added` is a NAME=VALUE entry, or empty.
void publish_environment(const std::function<bool(std::string_view)>& is_removed, std::string added = {})
{
    static auto* const published = new PublishedLists;
    const std::lock_guard lock(published->mutex);
    std::vector<char*> list;
    bool has_changed = !added.empty();
    for (char** entry = environ; entry != nullptr && *entry != nullptr; entry++) {
        if (is_removed(*entry)) {
            has_changed = true;
        } else {
            list.push_back(*entry);
        }
    }
    if (!added.empty()) {
        list.push_back(published->entries.emplace_back(std::move(added)).data());
    }
    list.push_back(nullptr);
    if (has_changed) {
        __atomic_store_n(&environ, published->lists.emplace_back(std::move(list)).data(), __ATOMIC_RELEASE);
    }
}

std::string_view name_in(std::string_view entry)
{
    return entry.substr(0, entry.find('='));
}

} // namespace

void set_own_variable(std::string_view name, std::string_view value)
{
    publish_environment([name](std::string_view entry) { return name_in(entry) == name; },
                        fmt::format("{}={}", name, value));
}

void unset_own_variable(std::string_view name)
{
    publish_environment([name](std::string_view entry) { return name_in(entry) == name; });
}

void set_private_default(std::string_view name, std::string_view value)
{
    if (std::getenv(std::string(name).c_str()) == nullptr) {
        set_own_variable(fmt::format("{}{}", private_default_mark, name), value);
        set_own_variable(name, value);
    }
}

void unset_private_defaults()
{
    publish_environment(is_private_default);
}

// If the value differs from its mark, the program or a script has set it since.
bool is_private_default(std::string_view entry)
{
    const std::string_view name = name_in(entry);
    const char* marked_value = std::getenv(fmt::format("{}{}", private_default_mark, name).c_str());
    return name.starts_with(private_default_mark) ||
           (marked_value != nullptr && entry == fmt::format("{}={}", name, marked_value));
}

} // namespace moor
