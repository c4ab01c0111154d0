// A thread that lets a provider acknowledge packets while the program computes.
//
// ofi_rxd acknowledges only while it is polled, and gives up for good on a peer that has ignored 50 resends,
// which takes two minutes.
#pragma once

#include <rdma/fi_eq.h>

#include <condition_variable>
#include <mutex>
#include <thread>

namespace moor::link::ofi {

class RxdProgress {
public:
    // The queue's domain must be FI_THREAD_SAFE. Completions stay in the queue.
    explicit RxdProgress(fid_cq* queue);
    ~RxdProgress();

private:
    void keep(fid_cq* queue);

    std::mutex mutex_;
    std::condition_variable ending_;
    bool is_ending_ = false;
    std::thread thread_;
};

} // namespace moor::link::ofi
