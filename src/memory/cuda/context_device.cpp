#include "memory/cuda/context_device.hpp"

#include "memory/cuda/kernels.hpp"
#include "util/error.hpp"
#include "util/log.hpp"

#include <algorithm>

namespace moor::memory::cuda {

ContextDevice::ContextDevice(Context context) : context_(context)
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

// The driver waits for all of a context's work before it loads a kernel or closes a mapping, and blocks every
// other call meanwhile. That work may itself be waiting for a message, so Moor asks first. An older driver
// cannot tell.
bool ContextDevice::becomes_idle(Duration patience)
{
    if (driver().record_context_event == nullptr) {
        return true;
    }
    const Instant deadline = Clock::now() + patience;
    const Event event = take_event();
    Result result = driver().record_context_event(context_, event);
    if (result == Result::success) {
        while ((result = driver().query_event(event)) == Result::not_ready && Clock::now() < deadline) {
        }
    }
    idle_events_.push_back(event);
    return result != Result::not_ready;
}

// Doing without kernels is so slow that it pays to spend up to half of the time on waiting for the chance.
bool ContextDevice::has_kernels()
{
    constexpr auto patience = std::chrono::milliseconds(200);
    if (kernels_.empty() && Clock::now() >= next_load_attempt_) {
        const CurrentContext current(context_);
        const bool is_idle = becomes_idle(patience);
        next_load_attempt_ = is_idle ? Instant::max() : Clock::now() + patience;
        if (is_idle) {
            load_kernels();
        }
    }
    return !kernels_.empty();
}

// The driver loads each kernel only when it is looked up.
void ContextDevice::load_kernels()
{
    try {
        Module module = nullptr;
        check(driver().load_module(&module, kernel_source().c_str()), "compile Moor's kernels");
        for (const std::string& name : kernel_names()) {
            check(driver().find_function(&kernels_[name], module, name.c_str()), "load Moor's kernels");
        }
    } catch (const Error& error) {
        kernels_.clear();
        report(fmt::format("warning: datatypes and reductions in GPU memory will be slow, because {}",
                           error.what()));
    }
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
    const Function function = kernels_.at(kernel);
    const auto blocks = static_cast<unsigned>(std::min((threads - 1) / block_size + 1, max_blocks));
    check(driver().launch(function, blocks, 1, 1, block_size, 1, 1, 0, stream_of(queue), arguments, nullptr),
          "start one of Moor's kernels");
}

Event ContextDevice::take_event()
{
    Event event = nullptr;
    if (idle_events_.empty()) {
        check(driver().create_event(&event, event_disable_timing), "create an event");
    } else {
        event = idle_events_.back();
        idle_events_.pop_back();
    }
    return event;
}

Device::Mark ContextDevice::mark(Queue queue)
{
    const CurrentContext current(context_);
    const Event event = take_event();
    check(driver().record_event(event, stream_of(queue)), "record an event");
    QueueState& state = state_of(queue);
    state.pending.push_back(event);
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

std::optional<Mapping> ContextDevice::open(const ShareHandle& handle)
{
    const CurrentContext current(context_);
    std::byte* start = nullptr;
    if (driver().ipc_open(&start, handle, ipc_lazy_enable_peer_access) != Result::success) {
        return std::nullopt;
    }
    return Mapping{start, allocation_id_at(start)};
}

// If the program has reset or destroyed the context, its mappings have gone, and it must not be touched.
bool ContextDevice::try_close(std::span<const Mapping> mappings)
{
    constexpr auto patience = std::chrono::milliseconds(2);
    if (std::ranges::none_of(mappings, [](const Mapping& mapping) {
            return allocation_id_at(mapping.start) == mapping.allocation_id;
        })) {
        return true;
    }
    const CurrentContext current(context_);
    if (!becomes_idle(patience)) {
        return false;
    }
    for (const Mapping& mapping : mappings) {
        driver().ipc_close(mapping.start);
    }
    return true;
}

} // namespace moor::memory::cuda
