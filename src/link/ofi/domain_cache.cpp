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
// may get the same address, and a peer that does not know of the change could connect to it and use an old
// key. A late read harms nothing, since the message does not change before its FIN. A late write would, so a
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

void DomainCache::on_closed(const plan::Rail& rail, bool may_keep)
{
    std::erase_if(entries_, [&](const Entry& entry) {
        if (entry.domain->has_stuck_endpoint()) {
            fail("{} refuses to close its endpoint, which may still write to the program's memory",
                 entry.domain->description());
        }
        return is_same_rail(entry.rail, rail) && !(may_keep && is_worth_keeping(*entry.domain));
    });
}

} // namespace moor::link::ofi
