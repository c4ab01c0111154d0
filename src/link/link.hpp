// The contract of a network transport: it moves bytes between processes and knows nothing of messages.
//
// Shared memory (shm/) offers packets too, but as a concrete class, to keep indirect calls off its path.
#pragma once

#include "util/ids.hpp"

#include <cstddef>
#include <optional>
#include <span>

namespace moor::link {

using Packet = std::span<const std::byte>;

// Pairs a bulk send with the receive that was posted for it. Only the low 48 bits count.
enum class BulkTag : std::uint64_t {};

// Who carries out an access to a peer's memory.
enum class RmaSupport : std::uint8_t { none, software, hardware };

// What a peer needs in order to access a byte of exposed memory. The next byte has the next address.
struct RemoteAddress {
    std::uint64_t key = 0;
    std::uint64_t address = 0;
};

struct RmaOp {
    enum class Direction : bool { read, write };

    Direction direction;
    std::span<std::byte> memory; // this process's
    RemoteAddress remote;
};

class Listener {
public:
    // The bytes are 8-aligned, and valid during the call. They come from the network: trust nothing.
    virtual void on_packet(Packet packet) = 0;

    // A bulk send's memory may be reused, a bulk receive's is filled, or an access is complete.
    virtual void on_bulk_done(void* owner, Bytes size) = 0;

protected:
    ~Listener() = default;
};

// A link delivers what it accepts, in any order. It may refuse anything for a while: try again after
// `poll`. It throws an Error when it knows of a fault, but most faults are silent.
class Link {
public:
    virtual ~Link() = default;

    virtual Bytes max_packet() const = 0;
    virtual Bytes max_bulk() const = 0;

    // Room for one packet, or null. It stays the same until `send` accepts it.
    virtual std::byte* reserve() = 0;
    virtual bool send(PeerId to, Bytes size) = 0;

    // Sends the draft and `body` as one packet, with no copy of the body, whose end is reported like a bulk
    // send's. Only for a link that names a size beyond which that is better.
    virtual Bytes max_copied() const { return max_packet(); }
    virtual bool is_low_on_buffers() const { return false; }
    virtual bool send_gathered(PeerId, Bytes /*size*/, Packet /*body*/, void* /*owner*/) { return false; }

    // For a peer that has gone quiet. It takes longer where that lets a link see that its connection is dead.
    virtual bool send_probe(PeerId to, Bytes size) { return send(to, size); }

    // Transfers with no copy. The receive is posted first.
    virtual bool receive_bulk(PeerId from, BulkTag cookie, std::span<std::byte> memory, void* owner) = 0;
    virtual bool send_bulk(PeerId to, BulkTag cookie, std::span<const std::byte> memory, void* owner) = 0;

    // One-sided accesses. Memory stays exposed until it is concealed or the link ends, and `name` tells one
    // exposure from another. A write is complete when its data is in the peer's memory.
    virtual RmaSupport rma_support() const { return RmaSupport::none; }
    virtual std::optional<RemoteAddress> export_memory(const void* /*name*/, std::span<std::byte>)
    {
        return {};
    }
    virtual void revoke_memory(const void* /*name*/) {}
    virtual bool post_rma(PeerId, const RmaOp&, void* /*owner*/) { return false; }

    // Tells whether anything happened. The listener may send, but not poll.
    virtual bool poll(Listener& listener) = 0;
};

} // namespace moor::link
