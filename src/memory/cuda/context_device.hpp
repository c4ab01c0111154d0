// A Device that is one of the program's CUDA contexts. No call changes the calling thread's current context.
#pragma once

#include "memory/cuda/kernel_module.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

namespace moor::memory::cuda {

class ContextDevice final : public Device {
public:
    ContextDevice(Context context, unsigned long long id);

    int ordinal() const override { return ordinal_; }
    std::byte* allocate(Kind kind, Bytes size) override;

    void enqueue(Queue queue, std::byte* to, const std::byte* from, Bytes size) override;
    bool has_kernels() override { return kernels_.is_loaded(); }
    void enqueue(Queue queue, const ScatteredCopy& copy) override;
    void enqueue(Queue queue, const ArrayReduction& reduction) override;

    Mark mark(Queue queue) override;
    bool has_passed(Queue queue, Mark mark) override;
    void wait(Queue queue) override;

    std::optional<ShareHandle> share(const std::byte* allocation) override;
    std::byte* open(const ShareHandle& handle) override;
    void close(std::byte* allocation) override;

private:
    struct QueueState {
        Stream stream = nullptr;
        std::deque<Event> pending; // one for each mark after `passed`
        Mark passed = 0;
    };

    // A thread runs while there are any.
    struct Closing {
        std::mutex mutex;
        std::condition_variable has_ended;
        std::deque<std::byte*> allocations;
    };

    QueueState& state_of(Queue queue) { return queues_[static_cast<std::size_t>(queue)]; }
    Stream stream_of(Queue queue);
    void launch(Queue queue, const std::string& kernel, Count threads, void** arguments);
    void close_all();

    Context context_;
    unsigned long long id_;
    int ordinal_ = 0;
    std::array<QueueState, queue_count> queues_;
    std::vector<Event> idle_events_;
    KernelModule kernels_;
    Closing closing_;
};

} // namespace moor::memory::cuda
