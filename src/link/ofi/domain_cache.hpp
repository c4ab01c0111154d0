// Keeps the domain of a rail while its endpoint is replaced, and with it the provider's cache of
// registrations.
#pragma once

#include "link/ofi/domain.hpp"

#include <memory>
#include <vector>

namespace moor::link::ofi {

class DomainCache {
public:
    // Returns the rail's domain, which it opens if it has none. Throws a FabricError.
    std::shared_ptr<Domain> open(const plan::Rail& rail);

    // Call it once the rail's endpoint is closed. Throws an Error if that is in fact still open.
    void on_closed(const plan::Rail& rail, bool may_keep);

private:
    struct Entry {
        plan::Rail rail;
        std::shared_ptr<Domain> domain;
    };

    std::vector<Entry> entries_;
};

} // namespace moor::link::ofi
