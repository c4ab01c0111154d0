// The descriptor that becomes readable when an endpoint needs to be polled.
//
// The endpoint's completion queue has no wait object. With one, the provider would take a mutex for every
// completion, even in a rank that never sleeps. The `net` provider of libfabric 1.17 would also keep the
// descriptor readable after the first completion, because its fi_trywait does not clear the queue's signal.
//
// The descriptor belongs to a queue or a counter in which nothing completes instead. The provider adds its
// sockets, or its NIC's completion and event channels, to that as well.
#pragma once

#include "link/ofi/domain.hpp"

#include <rdma/fi_eq.h>

#include <optional>

namespace moor::link::ofi {

// If it cannot be opened, as for lack of descriptors, the link is only polled.
class WaitObject {
public:
    // Call it before the endpoint is enabled. The endpoint must be closed before this is destroyed.
    WaitObject(const Domain& domain, fid_ep* endpoint);

    // See Link::arm.
    std::optional<int> arm();

private:
    void open_queue();
    void bind_counter(fid_ep* endpoint);
    void watch(fid* object);

    const Domain& domain_;
    bool opens_on_first_use_ = false;
    Owned<fid_cq> queue_;
    Owned<fid_wait> wait_set_;
    Owned<fid_cntr> counter_;
    fid* watched_ = nullptr; // the queue or the wait set
    int descriptor_ = -1;
};

} // namespace moor::link::ofi
