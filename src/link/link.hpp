// The interface of a network transport. A link moves bytes between processes, and knows nothing of MPI
// messages.
//
// Shared memory (shm/) carries packets too, but is a concrete class, to keep indirect calls off its path.
#pragma once

#include "link/atomic.hpp"
#include "os/tcp_connections.hpp"
#include "plan/rail.hpp"
#include "plan/rma_support.hpp"
#include "util/ids.hpp"

#include <cstddef>
#include <optional>
#include <span>
#include <utility>

namespace moor::link {

using Packet = std::span<const std::byte>;

// Pairs a bulk send with the receive that was posted for it. Only the low 48 bits count.
enum class BulkTag : std::uint64_t {};

using plan::RmaSupport;

// Where peers reach a link.
using Address = plan::FabricAddress;

// What the peer needs in order to find its end of a connection that this end has made. 0 is none.
using ConnectionId = std::uint16_t;

// What a peer needs in order to access a byte of exported memory. Consecutive bytes have consecutive
// addresses.
struct RemoteAddress {
    std::uint64_t key = 0;
    std::uint64_t address = 0;
};

// The CUDA ordinal of the GPU whose memory a buffer is in, or none for host memory. The CPU must not touch a
// GPU's memory.
using OptionalGpu = std::optional<int>;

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

enum class SendStatus : std::uint8_t {
    refused,   // try again after a poll
    copied,    // the packet's memory may be reused at once
    in_flight, // it may be reused after Listener::on_sent
    abandoned, // refused, but its memory is in use as if it were in flight
};

// Memory of a receiver's link, into which one peer writes its packets. A packet starts at a slot, and takes
// as many as it needs, beyond the last one too. The two ends must see to it that none is overwritten too
// soon.
struct ReceiveRing {
    static constexpr Bytes slot_size = KiB;
    static constexpr std::uint32_t slots = 512;
    static constexpr Bytes max_packet = 16 * KiB;
    static constexpr Bytes size = slots * slot_size + max_packet;

    RemoteAddress start;
    std::uint16_t number = 0; // among the link's rings

    // The receiver's link cannot see a write arrive, so a notice must follow each.
    bool needs_notice = false;
};

// Receives a link's completions, from within Link::poll.
class Listener {
public:
    // The packet may be unaligned, and is valid only during the call. It comes from the network: validate it.
    virtual void on_packet(Packet packet) = 0;

    // For a packet that was in flight, whether it has arrived or not.
    virtual void on_sent(void* /*context*/) {}

    // A link calls this after each completion, and if it is true leaves the others for its next poll.
    bool take_stop() { return std::exchange(is_stopping_, false); }

    // A bulk send's buffer may be reused, the buffer of a bulk receive or read is full, or an
    // RMA operation is complete.
    virtual void on_bulk_done(void* owner, Bytes size) = 0;

    // Instead of that: the link has let go of the memory, and any part of the operation may have been done.
    virtual void on_bulk_failed(void* /*owner*/) {}

protected:
    ~Listener() = default;

    void stop_poll() { is_stopping_ = true; }

private:
    bool is_stopping_ = false;
};

// A link delivers what it accepts, in any order. Any operation may return false for lack of resources: retry
// it after `poll`. A link throws a Fault for a transfer that has failed, and can be used again afterwards. It
// throws another Error if it is broken. Most faults are silent.
class Link {
public:
    virtual ~Link() = default;

    virtual Bytes max_packet() const = 0;
    virtual Bytes max_bulk() const = 0;

    // How many packets an idle connection accepts with no poll in between.
    virtual int max_burst() const { return 1; }

    // Returns one of the link's few buffers, or null. The same buffer is returned until `send` accepts it.
    virtual std::byte* reserve() = 0;
    virtual bool send(PeerId to, Bytes size) = 0;

    // Like `send`, for a peer that has stopped acknowledging. A link may use a slower operation here, if that
    // lets it detect a dead connection.
    virtual bool send_probe(PeerId to, Bytes size) { return send(to, size); }

    // Packets in the caller's memory, which must outlive the link. Attach it once, before the calls below.
    virtual Bytes send_memory_size() const = 0; // as much as suits this link
    virtual void attach(std::span<const std::byte> /*memory*/) {}

    // With a null `context`, a link that cannot copy the packet refuses it.
    virtual SendStatus send_in_place(PeerId to, Packet packet, void* context) = 0;

    // Sends `head`, in the attached memory, and `body` as one packet, which is then in flight. Use it only
    // for packets longer than `max_copied`.
    virtual Bytes max_copied() const { return max_packet(); }
    virtual bool send_gathered(PeerId, Packet /*head*/, Packet /*body*/, void* /*context*/) { return false; }

    // Only a link that would otherwise copy packets has rings, and it has few. They last as long as it does.
    virtual bool has_rings() const { return false; }
    virtual std::optional<ReceiveRing> open_ring() { return {}; }
    virtual SendStatus write_in_place(PeerId to, Packet packet, void* context, const ReceiveRing&,
                                      std::uint32_t /*slot*/)
    {
        return send_in_place(to, packet, context);
    }

    // Tagged transfers of up to `max_bulk` bytes. The receive must be posted before the send. It is refused
    // if the link cannot use the memory now.
    virtual bool receive_bulk(PeerId from, BulkTag tag, std::span<std::byte> memory, void* owner) = 0;
    virtual void send_bulk(PeerId to, BulkTag tag, std::span<const std::byte> memory, void* owner) = 0;

    // Whether a send may come first after all, at little cost. Such a link refuses a receive only for a time.
    virtual bool takes_unexpected_bulk() const { return false; }

    // Reads of up to `max_bulk` bytes, in which the sender takes no part. A link exposes nothing if it does
    // better with tagged transfers, or has exposed too much already. An exposure lasts until it is revoked or
    // the link is destroyed.
    virtual std::optional<Exposure> expose(std::span<const std::byte>, OptionalGpu) { return {}; }
    virtual void revoke(const Exposure&) {}
    virtual PostResult read_bulk(PeerId /*from*/, RemoteAddress, std::span<std::byte>, OptionalGpu,
                                 void* /*owner*/)
    {
        return PostResult::refused;
    }

    // Whether `expose` and `read_bulk` may accept a GPU's memory. No other call may be given any.
    virtual bool reaches_device_memory() const { return false; }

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

    // For repairing a path.
    virtual Address address() const = 0;
    virtual void set_address(PeerId peer, const Address& address) = 0;

    // Fails the bulk transfers with that peer that have not begun. The others may never end.
    virtual void cancel_bulk(PeerId peer, Listener& listener) = 0;

    // A link that has TCP connections can end a single one, which fails all its operations. On any other,
    // only a new link at one end gives two peers a new connection.
    virtual bool has_tcp_connections() const { return false; }
    virtual ConnectionId connection_id(PeerId) { return 0; }
    virtual std::optional<os::TcpCounts> connection_counts(PeerId, ConnectionId /*peers*/) { return {}; }
    virtual void reset_connection(PeerId, ConnectionId /*peers*/) {}

    // Returns whether anything happened. The listener may send, but must not poll.
    virtual bool poll(Listener& listener) = 0;

    // Returns a descriptor that becomes readable when the link needs polling, or nothing if it has none at
    // the moment. Call it before each sleep, and poll once more in between.
    virtual std::optional<int> arm() { return std::nullopt; }
};

} // namespace moor::link
