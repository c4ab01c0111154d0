#include "link/ofi/domain_cache.hpp"

#include <algorithm>

namespace moor::link::ofi {
namespace {

bool is_same_rail(const plan::Rail& one, const plan::Rail& other)
{
    return one.provider == other.provider && one.domain == other.domain && one.device == other.device &&
           one.address == other.address;
}

// Closing an endpoint ends its connections, and so all access to memory through them. But the next endpoint
// has the same address, and a peer that is still in the old generation could connect to it and use an old
// key. A late read harms nothing, since the reader discards it with its generation. A late write would, so a
// domain that may still honour a key for writing is closed. So is one that holds no registrations worth
// keeping.
bool is_worth_keeping(Domain& domain)
{
    return domain.needs_registration() && !domain.registry().may_cache_write_key();
}

} // namespace

std::shared_ptr<Domain> DomainCache::open(const plan::Rail& rail)
{
    for (const Entry& entry : entries_) {
        if (is_same_rail(entry.rail, rail)) {
            return entry.domain;
        }
    }
    return entries_.emplace_back(Entry{rail, std::make_shared<Domain>(rail)}).domain;
}

void DomainCache::note_fault(const plan::Rail& rail)
{
    for (Entry& entry : entries_) {
        entry.has_failed |= is_same_rail(entry.rail, rail);
    }
}

void DomainCache::begin_generation(std::span<const plan::Rail> rails)
{
    for (const Entry& entry : entries_) {
        if (entry.domain->has_stuck_endpoint()) {
            fail("{} refuses to close its endpoint, which may still write to the program's memory",
                 entry.domain->description());
        }
    }
    std::erase_if(entries_, [&](const Entry& entry) {
        const auto is_its_rail = [&](const plan::Rail& rail) { return is_same_rail(entry.rail, rail); };
        return entry.has_failed || !is_worth_keeping(*entry.domain) ||
               std::ranges::none_of(rails, is_its_rail);
    });
}

} // namespace moor::link::ofi
