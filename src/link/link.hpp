// The interface of a network transport. A link moves bytes between processes, and knows nothing of MPI
// messages.
//
// Shared memory (shm/) carries packets too, but is a concrete class, to keep indirect calls off its path.
#pragma once

#include "link/atomic.hpp"
#include "plan/rma_support.hpp"
#include "util/ids.hpp"

#include <cstddef>
#include <optional>
#include <span>

namespace moor::link {

using Packet = std::span<const std::byte>;

// Pairs a bulk send with the receive that was posted for it. Only the low 48 bits count.
enum class BulkTag : std::uint64_t {};

using plan::RmaSupport;

// What a peer needs in order to access a byte of exported memory. Consecutive bytes have consecutive
// addresses.
struct RemoteAddress {
    std::uint64_t key = 0;
    std::uint64_t address = 0;
};

// A message that peers may read.
struct Exposure {
    RemoteAddress start;
    void* handle = nullptr;
};

enum class PostResult : std::uint8_t {
    posted,
    retry,   // after a poll
    refused, // the link cannot use this memory, or not that much of it
};

struct RmaOp {
    enum class Direction : bool { read, write };

    Direction direction;
    std::span<std::byte> memory; // the local buffer
    RemoteAddress remote;
};

// Each value is in the first `kind.size` bytes of its word.
struct AtomicOp {
    AtomicKind kind;
    RemoteAddress remote = {};
    std::uint64_t operand = 0;
    std::uint64_t expected = 0;         // for compare_swap
    std::uint64_t* old_value = nullptr; // written at completion
};

// Receives a link's completions, from within Link::poll.
class Listener {
public:
    // The packet is 8-byte aligned, and valid only during the call. It comes from the network: validate it.
    virtual void on_packet(Packet packet) = 0;

    // A bulk or gathered send's buffer may be reused, the buffer of a bulk receive or read is full, or an
    // RMA operation is complete.
    virtual void on_bulk_done(void* owner, Bytes size) = 0;

protected:
    ~Listener() = default;
};

// A link delivers what it accepts, in any order. Any operation may return false for lack of resources: retry
// it after `poll`. A link throws an Error for a fault that it detects, but most faults are silent.
class Link {
public:
    virtual ~Link() = default;

    virtual Bytes max_packet() const = 0;
    virtual Bytes max_bulk() const = 0;

    // Returns a buffer for one packet, or null. The same buffer is returned until `send` accepts it.
    virtual std::byte* reserve() = 0;
    virtual bool send(PeerId to, Bytes size) = 0;

    // `send_gathered` sends the reserved buffer followed by `body` as one packet, without copying the body.
    // on_bulk_done reports its completion. Use it only for packets longer than `max_copied`.
    virtual Bytes max_copied() const { return max_packet(); }
    virtual bool is_low_on_buffers() const { return false; }
    virtual bool send_gathered(PeerId, Bytes /*size*/, Packet /*body*/, void* /*owner*/) { return false; }

    // Like `send`, for a peer that has stopped acknowledging. A link may use a slower operation here, if that
    // lets it detect a dead connection.
    virtual bool send_probe(PeerId to, Bytes size) { return send(to, size); }

    // Tagged transfers of up to `max_bulk` bytes. The receive must be posted before the send. It is refused
    // if the link cannot use the memory now.
    virtual bool receive_bulk(PeerId from, BulkTag tag, std::span<std::byte> memory, void* owner) = 0;
    virtual void send_bulk(PeerId to, BulkTag tag, std::span<const std::byte> memory, void* owner) = 0;

    // Reads of up to `max_bulk` bytes, in which the sender takes no part. A link exposes nothing if it does
    // better with tagged transfers, or has exposed too much already. An exposure lasts until it is revoked or
    // the link is destroyed.
    virtual std::optional<Exposure> expose(std::span<const std::byte>) { return {}; }
    virtual void revoke(const Exposure&) {}
    virtual PostResult read_bulk(PeerId /*from*/, RemoteAddress, std::span<std::byte>, void* /*owner*/)
    {
        return PostResult::refused;
    }

    // RMA. Memory stays exported until it is revoked or the link is destroyed, and `name` identifies the
    // export. A write is complete when its data is in the peer's memory.
    virtual RmaSupport rma_support() const { return RmaSupport::none; }
    virtual std::optional<RemoteAddress> export_memory(const void* /*name*/, std::span<std::byte>)
    {
        return {};
    }
    virtual void revoke_memory(const void* /*name*/) {}
    virtual bool post_rma(PeerId, const RmaOp&, void* /*owner*/) { return false; }

    // Atomics on exported memory, which may be this process's own. The peer's NIC does them, in any order.
    // They exclude each other, but not what a CPU or another NIC does.
    virtual bool has_atomic(AtomicKind) const { return false; }
    virtual bool post_atomic(PeerId, const AtomicOp&, void* /*owner*/) { return false; }

    // Returns whether anything happened. The listener may send, but must not poll.
    virtual bool poll(Listener& listener) = 0;

    // Returns a descriptor that becomes readable when the link needs polling, or nothing if it has none at
    // the moment. Call it before each sleep, and poll once more in between.
    virtual std::optional<int> arm() { return std::nullopt; }
};

} // namespace moor::link
