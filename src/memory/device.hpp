// A GPU, as one process uses it. With location.hpp, this is all that a vendor's back end provides.
//
// Work goes into queues of Moor's own, which never wait for the program's. The library's lock guards a
// device, and it lasts as long as the process.
#pragma once

#include "memory/pool.hpp"
#include "memory/work.hpp"
#include "util/error.hpp"

#include <array>
#include <optional>

namespace moor::memory {

// A failure of the driver, which is never the network's fault.
class DeviceError : public Error {
public:
    using Error::Error;
};

// Each runs in order. A call that waits for its work uses the first, so it never stands behind a long copy.
enum class Queue : std::uint8_t { blocking, inbound, outbound };
constexpr std::size_t queue_count = 3;

// Names an allocation to the other processes of the node.
using ShareHandle = std::array<std::byte, 64>;

// Another process's allocation, in this one.
struct Mapping {
    std::byte* start;
    std::uint64_t allocation_id; // which tells whether it has gone with a context that was reset
};

class Device {
public:
    Device() = default;
    Device(const Device&) = delete;
    Device& operator=(const Device&) = delete;
    virtual ~Device() = default;

    // The driver's number for it in this process.
    virtual int ordinal() const = 0;

    Pool& device_pool() { return device_pool_; }
    Pool& pinned_pool() { return pinned_pool_; }

    // Pinned memory for any one call that waits for its copies.
    std::span<std::byte> bounce_buffer();

    // For the pools. Null if there is no room.
    virtual std::byte* allocate(Kind kind, Bytes size) = 0;

    // Either side may be pinned memory, or any device's.
    virtual void enqueue(Queue queue, std::byte* to, const std::byte* from, Bytes size) = 0;

    // Kernels reach pinned memory and this device's. Loading them needs an idle device, so the
    // answer may be no for as long as the program keeps it busy.
    virtual bool has_kernels() = 0;
    virtual void enqueue(Queue queue, const ScatteredCopy& copy) = 0;
    virtual void enqueue(Queue queue, const ArrayReduction& reduction) = 0;

    // Counts from 1 in each queue. A mark has passed once the work before it is done.
    using Mark = std::uint64_t;
    virtual Mark mark(Queue queue) = 0;
    virtual bool has_passed(Queue queue, Mark mark) = 0;
    virtual void wait(Queue queue) = 0;

    // `open` gives nothing if the driver refuses, as it does where the two devices have no path or a cgroup
    // hides one of them. Closing needs an idle device, and does nothing on a busy one.
    virtual std::optional<ShareHandle> share(const std::byte* allocation) = 0;
    virtual std::optional<Mapping> open(const ShareHandle& handle) = 0;
    virtual bool try_close(std::span<const Mapping> mappings) = 0;

private:
    Pool device_pool_ = {*this, Kind::device, 512 * MiB};
    Pool pinned_pool_ = {*this, Kind::pinned, 64 * MiB};
    std::byte* bounce_buffer_ = nullptr;
};

} // namespace moor::memory
