// Keeps the domains of a job's rails from one generation of failover to the next, and with them the
// provider's cache of registrations.
#pragma once

#include "link/ofi/domain.hpp"

#include <memory>
#include <span>
#include <vector>

namespace moor::link::ofi {

class DomainCache {
public:
    // Returns the rail's domain, which it opens if it has none. Throws a FabricError.
    std::shared_ptr<Domain> open(const plan::Rail& rail);

    // A domain on which a fault was seen is not used again.
    void note_fault(const plan::Rail& rail);

    // Call it once the old generation's endpoints are closed. Closes the domains that `rails` cannot use.
    // Throws an Error if an endpoint is in fact still open.
    void begin_generation(std::span<const plan::Rail> rails);

private:
    struct Entry {
        plan::Rail rail;
        std::shared_ptr<Domain> domain;
        bool has_failed = false;
    };

    std::vector<Entry> entries_;
};

} // namespace moor::link::ofi
