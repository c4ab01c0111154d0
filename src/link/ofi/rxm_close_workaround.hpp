// Works around a use-after-free in ofi_rxm when an endpoint on verbs closes.
//
// ofi_rxm (1.17 to 2.6) frees a connection and only then reads that connection's last completions. For a
// successful completion it posts further work to the freed connection, and crashes or spins. Failed
// completions it only discards. libfabric's API cannot stop a peer's packets from completing during the
// close.
#pragma once

#include <infiniband/verbs.h>

#include <string_view>

namespace moor::link::ofi {

// While this object exists, the calling thread sees every completion on the device as IBV_WC_WR_FLUSH_ERR.
class RxmCloseGuard {
public:
    // Does nothing if the verbs provider cannot have opened that device.
    explicit RxmCloseGuard(std::string_view device);
    RxmCloseGuard(const RxmCloseGuard&) = delete;
    RxmCloseGuard& operator=(const RxmCloseGuard&) = delete;
    ~RxmCloseGuard();

private:
    ibv_context* context_;
};

} // namespace moor::link::ofi
