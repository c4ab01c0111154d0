#include "mpi/object/memory_kinds.hpp"

#include "engine/lock.hpp"
#include "memory/driver_watch.hpp"
#include "mpi/object/session.hpp"
#include "util/settings.hpp"
#include "util/strings.hpp"

#include <algorithm>

namespace moor::mpi {
namespace {

constexpr std::string_view known_memory_kinds[] = {
    "system", "mpi",       "mpi:alloc_mem", "mpi:win_allocate", "mpi:win_allocate_shared",
    "cuda",   "cuda:host", "cuda:device",   "cuda:managed",
};

bool is_known_kind(std::string_view kind)
{
    return std::ranges::count(known_memory_kinds, kind) != 0;
}

std::string_view without_restrictor(std::string_view kind)
{
    return kind.substr(0, kind.find(':'));
}

} // namespace

std::string grant_memory_kinds(const Info* info)
{
    const std::string from_launcher = settings::text(settings::memory_alloc_kinds);
    const auto requested = split(value_in(info, memory_kinds_key).value_or(from_launcher), ",");
    std::vector<std::string> granted = {"mpi", "system"};
    for (const std::string& kind : requested) {
        if (is_known_kind(kind) &&
            (without_restrictor(kind) != "cuda" || engine::call_unlocked(memory::load_driver))) {
            add_once(granted, kind);
        }
    }
    if (requested.empty() && (memory::has_unbound_driver() || memory::has_seen_driver())) {
        granted.emplace_back("cuda");
    }
    return join(granted, ",");
}

std::string& world_memory_kinds()
{
    static auto* const kinds = new std::string("mpi,system");
    return *kinds;
}

const std::string& memory_kinds_of(const Session* session)
{
    return session != nullptr ? session->memory_kinds : world_memory_kinds();
}

std::optional<std::string_view> asserted_memory_kinds(const Info* info, const Session* session)
{
    const auto asserted = value_in(info, asserted_kinds_key);
    if (!asserted) {
        return std::nullopt;
    }
    const std::vector<std::string> granted = split(memory_kinds_of(session), ",");
    const auto is_supported = [&](const std::string& kind) {
        return is_known_kind(kind) && std::ranges::any_of(granted, [&](const std::string& one) {
                   return one == kind || one == without_restrictor(kind);
               });
    };
    return std::ranges::all_of(split(*asserted, ","), is_supported) ? asserted : std::nullopt;
}

} // namespace moor::mpi
