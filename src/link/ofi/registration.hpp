// A registered memory region, and its share of the domain's budget of pinnable memory.
#pragma once

#include "link/link.hpp"
#include "link/ofi/handles.hpp"

#include <rdma/fi_domain.h>

#include <memory>

namespace moor::link::ofi {

struct Refund {
    Bytes size;

    void operator()(Bytes* budget) const { *budget += size; }
};

// It must not outlive its domain.
struct Registration {
    std::unique_ptr<Bytes, Refund> charge;
    Owned<fid_mr> region; // null if the provider needs no registration
    void* descriptor = nullptr;
    RemoteAddress remote; // of the first byte, if the memory is exported
};

} // namespace moor::link::ofi
