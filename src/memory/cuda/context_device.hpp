// A Device that is one of the program's CUDA contexts. No call changes the calling thread's current context.
#pragma once

#include "memory/cuda/driver.hpp"
#include "util/clock.hpp"

#include <deque>
#include <string>
#include <vector>

namespace moor::memory::cuda {

class ContextDevice final : public Device {
public:
    explicit ContextDevice(Context context);

    int ordinal() const override { return ordinal_; }
    std::byte* allocate(Kind kind, Bytes size) override;

    void enqueue(Queue queue, std::byte* to, const std::byte* from, Bytes size) override;
    bool has_kernels() override;
    void enqueue(Queue queue, const ScatteredCopy& copy) override;
    void enqueue(Queue queue, const ArrayReduction& reduction) override;

    Mark mark(Queue queue) override;
    bool has_passed(Queue queue, Mark mark) override;
    void wait(Queue queue) override;

    std::optional<ShareHandle> share(const std::byte* allocation) override;
    std::optional<Mapping> open(const ShareHandle& handle) override;
    bool try_close(std::span<const Mapping> mappings) override;

private:
    struct QueueState {
        Stream stream = nullptr;
        std::deque<Event> pending; // one for each mark after `passed`
        Mark passed = 0;
    };

    QueueState& state_of(Queue queue) { return queues_[static_cast<std::size_t>(queue)]; }
    Stream stream_of(Queue queue);
    void launch(Queue queue, const std::string& kernel, Count threads, void** arguments);
    Event take_event();
    bool becomes_idle(Duration patience);
    void load_kernels();

    Context context_;
    int ordinal_ = 0;
    std::array<QueueState, queue_count> queues_;
    std::vector<Event> idle_events_;
    std::map<std::string, Function> kernels_;
    Instant next_load_attempt_ = {};
};

} // namespace moor::memory::cuda
