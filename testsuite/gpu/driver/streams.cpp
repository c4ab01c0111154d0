// Streams, events and copies. A stream's steps run only while somebody waits for them.
#include "stand_in.hpp"

#include <atomic>
#include <cstring>
#include <thread>

namespace stand_in {
namespace {

struct Event {
    std::map<CUstream, long> steps; // that each stream must have finished
    int queries = 0;
};

std::deque<cuda_stream> streams;
std::deque<Event> events;

bool is_valid(CUstream stream)
{
    return stream != nullptr && stream->context->id == stream->context_id;
}

long end_of(CUstream stream)
{
    return stream->finished + static_cast<long>(stream->steps.size());
}

Result run_until(CUstream stream, long steps)
{
    for (; stream->finished < steps; stream->finished++) {
        if (!stream->steps.front()()) {
            return not_ready;
        }
        stream->steps.pop_front();
    }
    return static_cast<Result>(stream->context->error);
}

Result wait_for(Lock& lock, CUstream stream)
{
    const long steps = end_of(stream);
    Result result = success;
    while ((result = run_until(stream, steps)) == not_ready) {
        lock.unlock();
        std::this_thread::yield();
        lock.lock();
    }
    return result;
}

Result wait_for_streams(Lock& lock, CUcontext context, bool only_blocking)
{
    for (std::size_t index = 0; index < streams.size(); index++) { // a wait lets other threads add some
        if (cuda_stream& each = streams[index];
            each.context == context && (each.is_blocking || !only_blocking)) {
            wait_for(lock, &each);
        }
    }
    return static_cast<Result>(context->error);
}

void copy_now(void* to, const void* from, std::size_t size)
{
    const bool is_to_device = reach_of(to, size) == Reach::device;
    const bool is_from_device = reach_of(from, size) == Reach::device;
    counts["copies"]++;
    counts[!is_to_device    ? "to_host"
           : is_from_device ? "within_devices"
                            : "to_device"] += static_cast<long>(size);
    std::memcpy(for_cpu(to), for_cpu(from), size);
}

} // namespace

Result enqueue(CUstream stream, std::function<bool()> step)
{
    if (!is_valid(stream) || stream->context != current_context()) {
        return invalid_handle;
    }
    stream->steps.push_back(std::move(step));
    return success;
}

Result wait_for_context(Lock& lock, CUcontext context)
{
    return wait_for_streams(lock, context, false);
}

} // namespace stand_in

using namespace stand_in;

extern "C" {

int cuCtxSynchronize()
{
    Lock lock(mutex);
    return current_context() != nullptr ? wait_for_context(lock, current_context()) : invalid_context;
}

int cuStreamCreate(CUstream* stream, unsigned flags)
{
    const Lock lock(mutex);
    CUcontext context = current_context();
    if (context == nullptr) {
        return invalid_context;
    }
    streams.push_back({context, context->id, (flags & CU_STREAM_NON_BLOCKING) == 0});
    *stream = &streams.back();
    return success;
}

int cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int)
{
    return cuStreamCreate(stream, flags);
}

int cuStreamSynchronize(CUstream stream)
{
    Lock lock(mutex);
    if (stream == nullptr && current_context() != nullptr) {
        return wait_for_streams(lock, current_context(), true);
    }
    return is_valid(stream) ? wait_for(lock, stream) : invalid_handle;
}

int cuStreamQuery(CUstream stream)
{
    const Lock lock(mutex);
    return is_valid(stream) ? run_until(stream, end_of(stream)) : invalid_handle;
}

int cuStreamWaitValue32_v2(CUstream stream, void* address, unsigned value, unsigned)
{
    const Lock lock(mutex);
    return enqueue(stream,
                   [=] { return std::atomic_ref(*static_cast<unsigned*>(for_cpu(address))) == value; });
}

int cuEventCreate(Event** event, unsigned)
{
    const Lock lock(mutex);
    *event = &events.emplace_back();
    return current_context() != nullptr ? success : invalid_context;
}

int cuEventRecord(Event* event, CUstream stream)
{
    const Lock lock(mutex);
    if (!is_valid(stream)) {
        return invalid_handle;
    }
    *event = {{{stream, end_of(stream)}}};
    return success;
}

int cuCtxRecordEvent(CUcontext context, Event* event)
{
    const Lock lock(mutex);
    *event = {};
    for (cuda_stream& each : streams) {
        if (each.context == context && is_valid(&each)) {
            event->steps[&each] = end_of(&each);
        }
    }
    return success;
}

int cuEventQuery(Event* event)
{
    constexpr int idle_queries = 3;
    const Lock lock(mutex);
    if (event->queries++ < idle_queries) {
        return not_ready;
    }
    for (const auto& [stream, steps] : event->steps) {
        if (const Result result = run_until(stream, steps)) {
            return result;
        }
    }
    return success;
}

// This one is on the default stream, which waits for every blocking stream.
int cuMemcpy(void* to, const void* from, std::size_t size)
{
    Lock lock(mutex);
    if (current_context() == nullptr) {
        return invalid_context;
    }
    if (size == 0 || reach_of(to, size) == Reach::invalid || reach_of(from, size) == Reach::invalid) {
        return size == 0 ? success : invalid_value;
    }
    const Result result = wait_for_streams(lock, current_context(), true);
    std::memcpy(for_cpu(to), for_cpu(from), size);
    return result;
}

// A copy of pageable memory is done before the call returns.
int cuMemcpyAsync(void* to, const void* from, std::size_t size, CUstream stream)
{
    if (stream == nullptr) {
        return cuMemcpy(to, from, size);
    }
    Lock lock(mutex);
    if (reach_of(to, size) == Reach::invalid || reach_of(from, size) == Reach::invalid) {
        return invalid_value;
    }
    const Result result = enqueue(stream, [=] {
        copy_now(to, from, size);
        return true;
    });
    const bool is_pageable = reach_of(to, size) == Reach::pageable || reach_of(from, size) == Reach::pageable;
    return result == success && is_pageable ? wait_for(lock, stream) : result;
}

} // extern "C"
