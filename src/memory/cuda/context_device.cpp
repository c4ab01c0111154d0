#include "memory/cuda/context_device.hpp"

#include "memory/cuda/kernels.hpp"
#include "os/thread.hpp"

#include <algorithm>

namespace moor::memory::cuda {

ContextDevice::ContextDevice(Context context, unsigned long long id)
    : context_(context), id_(id), kernels_(context)
{
    const CurrentContext current(context_);
    check(driver().current_device(&ordinal_), "name a context's device");
}

std::byte* ContextDevice::allocate(Kind kind, Bytes size)
{
    const CurrentContext current(context_);
    std::byte* memory = nullptr;
    const Result result = kind == Kind::pinned
                              ? driver().allocate_pinned(&memory, size, host_alloc_portable_and_mapped)
                              : driver().allocate(&memory, size);
    return result == Result::success ? memory : nullptr;
}

// At the highest priority, a kernel starts as soon as any block of the program's kernels ends. The driver
// clamps the number to its range.
Stream ContextDevice::stream_of(Queue queue)
{
    constexpr int highest_priority = -100;
    Stream& stream = state_of(queue).stream;
    if (stream == nullptr) {
        check(driver().create_stream(&stream, stream_non_blocking, highest_priority), "create a stream");
    }
    return stream;
}

void ContextDevice::enqueue(Queue queue, std::byte* to, const std::byte* from, Bytes size)
{
    const CurrentContext current(context_);
    check(driver().copy(to, from, size, stream_of(queue)), "copy a buffer");
}

void ContextDevice::enqueue(Queue queue, const ScatteredCopy& copy)
{
    ScatteredCopy argument = copy;
    void* arguments[] = {&argument};
    launch(queue, copy_kernel, copy.size / copy.word, arguments);
}

void ContextDevice::enqueue(Queue queue, const ArrayReduction& reduction)
{
    ArrayReduction each = reduction;
    auto operation = static_cast<unsigned>(reduction.operation);
    void* arguments[] = {&each.left, &each.right, &each.out, &each.count, &operation};
    launch(queue, reduction_kernel(reduction.number), reduction.count, arguments);
}

// Each kernel loops over its work, so any number of blocks will do.
void ContextDevice::launch(Queue queue, const std::string& kernel, Count threads, void** arguments)
{
    constexpr Count block_size = 256;
    constexpr Count max_blocks = 8192;

    const CurrentContext current(context_);
    const Function function = kernels_.find(kernel);
    const auto blocks = static_cast<unsigned>(std::min((threads - 1) / block_size + 1, max_blocks));
    check(driver().launch(function, blocks, 1, 1, block_size, 1, 1, 0, stream_of(queue), arguments, nullptr),
          "start one of Moor's kernels");
}

Device::Mark ContextDevice::mark(Queue queue)
{
    const CurrentContext current(context_);
    if (idle_events_.empty()) {
        Event event = nullptr;
        check(driver().create_event(&event, event_disable_timing), "create an event");
        idle_events_.push_back(event);
    }
    check(driver().record_event(idle_events_.back(), stream_of(queue)), "record an event");
    QueueState& state = state_of(queue);
    state.pending.push_back(idle_events_.back());
    idle_events_.pop_back();
    return state.passed + state.pending.size();
}

bool ContextDevice::has_passed(Queue queue, Mark mark)
{
    QueueState& state = state_of(queue);
    while (state.passed < mark) {
        const CurrentContext current(context_);
        const Result result = driver().query_event(state.pending.front());
        if (result == Result::not_ready) {
            return false;
        }
        check(result, "finish a copy");
        idle_events_.push_back(state.pending.front());
        state.pending.pop_front();
        state.passed++;
    }
    return true;
}

// The driver ends the wait with an error if the device fails.
void ContextDevice::wait(Queue queue)
{
    const CurrentContext current(context_);
    check(driver().wait_for_stream(stream_of(queue)), "finish Moor's work on a buffer");
}

std::optional<ShareHandle> ContextDevice::share(const std::byte* allocation)
{
    const CurrentContext current(context_);
    ShareHandle handle = {};
    return driver().ipc_share(&handle, allocation) == Result::success ? std::optional(handle) : std::nullopt;
}

std::byte* ContextDevice::open(const ShareHandle& handle)
{
    const CurrentContext current(context_);
    std::byte* allocation = nullptr;
    const Result result = driver().ipc_open(&allocation, handle, ipc_lazy_enable_peer_access);
    return result == Result::success ? allocation : nullptr;
}

// The driver waits for all of the program's work before it unmaps anything, so a thread makes the call. On an
// idle device the thread is waited for, since the program may go on to reset the context. If it has done so
// already, the mapping has gone.
void ContextDevice::close(std::byte* allocation)
{
    constexpr auto patience = std::chrono::milliseconds(5);
    if (unsigned long long id = 0; driver().context_id(context_, &id) != Result::success || id != id_) {
        return;
    }
    std::unique_lock lock(closing_.mutex);
    closing_.allocations.push_back(allocation);
    if (closing_.allocations.size() == 1) {
        os::start_thread("moor-gpu-close", "unmaps other ranks' GPU memory", [this](const std::stop_token&) {
            close_all();
        }).detach();
        closing_.has_ended.wait_for(lock, patience, [this] { return closing_.allocations.empty(); });
    }
}

void ContextDevice::close_all()
{
    driver().push_context(context_); // for the rest of this thread
    std::unique_lock lock(closing_.mutex);
    while (!closing_.allocations.empty()) {
        std::byte* const allocation = closing_.allocations.front();
        lock.unlock();
        driver().ipc_close(allocation);
        lock.lock();
        closing_.allocations.pop_front();
    }
    closing_.has_ended.notify_one();
}

} // namespace moor::memory::cuda
