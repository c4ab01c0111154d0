// A progress thread for ofi_rxd, so that packets are acknowledged while the program computes.
//
// ofi_rxd acknowledges only while it is polled. It gives up for good on a peer that has ignored 50
// retransmissions, which takes two minutes.
#pragma once

#include <rdma/fi_eq.h>

#include <thread>

namespace moor::link::ofi {

class RxdProgress {
public:
    // The queue's domain must be FI_THREAD_SAFE. Completions stay in the queue.
    explicit RxdProgress(fid_cq* queue);

private:
    std::jthread thread_;
};

} // namespace moor::link::ofi
