// libfabric's exported functions, loaded on first use. The rest of its API is inline in its headers.
#pragma once

#include "plan/rail.hpp"
#include "plan/rxm_pools.hpp"

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <cstdint>
#include <span>

namespace moor::link::ofi {

// Sizes near 4 GiB overflow in some providers, whatever they advertise.
constexpr std::size_t preferred_bulk = 1024 * MiB;

struct Library {
    decltype(fi_version)* version;
    decltype(fi_getinfo)* getinfo;
    decltype(fi_dupinfo)* dupinfo;
    decltype(fi_freeinfo)* freeinfo;
    decltype(fi_fabric)* fabric;
    decltype(fi_strerror)* strerror;

    // The parameters with which the providers were loaded. A node with no RDMA device has no lock limit.
    int peers = 0;
    plan::LockLimit lock_limit = {};
    plan::RxmPools pools = {};
};

// The oldest API that Moor can use, and the one that it asks for.
constexpr std::uint32_t api_version = FI_VERSION(1, 11);

// The first call loads libfabric and its providers, which takes up to 0.4 s, and preserves the program's
// signal handlers. Throws an Error if the library is missing or too old. Only the first call uses the
// arguments: it sizes the providers' queues for a job of `peers` ranks, on these rails, or else on any one
// device.
const Library& library(int peers = 1, std::span<const plan::Rail> rails = {});

// Whether the rails could change those sizes, so that the first call should wait until they are known.
bool do_pools_depend_on_rails();

// In ofi_rxm's rendezvous the receiver reads from the sender. The TCP providers of 1.17 fail a half-finished
// read twice when its connection closes, and ofi_rxm then crashes. Moor posts bulk receives first, so it
// needs no rendezvous from ofi_rxm. This affects every TCP endpoint that the process opens later, so call it
// only when such an endpoint is needed.
void disable_rxm_rendezvous();

} // namespace moor::link::ofi
