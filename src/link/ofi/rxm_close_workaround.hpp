// Keeps what a card completes from ofi_rxm while an endpoint on verbs closes.
//
// ofi_rxm (1.17 to 2.6) frees a connection and only then reads that connection's last completions. For one
// that succeeded it posts further work to the freed connection, and crashes or spins. Failed ones it only
// discards. Nothing in libfabric's interface stops a peer's packets from completing until the very end.
#pragma once

#include <infiniband/verbs.h>

#include <string_view>

namespace moor::link::ofi {

// While it lives, this thread finds all work on the device flushed, as if every connection had failed.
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
