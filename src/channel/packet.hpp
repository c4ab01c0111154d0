// The kinds of packet that a channel carries, and the header that they have on a network.
#pragma once

#include "link/link.hpp"
#include "util/error.hpp"

#include <cstdint>
#include <cstring>
#include <span>

namespace moor::channel {

using link::Packet;

// The client defines all values below these, which are the channel's own.
enum class Kind : std::uint8_t {
    disconnect = 248, // see disconnect.hpp
    stripe_request,   // see bulk_protocol.hpp
    bulk_fin,         // see bulk_protocol.hpp
    ack_request,      // for this and the rest, see reliable_stream.hpp
    ack,
    probe,
    probe_reply,
    ring_grant,
};

constexpr bool is_client_kind(Kind kind)
{
    return kind < Kind::disconnect;
}

// Other packets have no sequence number, and need no room in the window.
constexpr bool is_sequenced(Kind kind)
{
    return kind < Kind::ack;
}

constexpr std::uint8_t wire_version = 7;

// Starts every packet on a network.
struct WireHeader {
    std::uint64_t token; // identifies the sender's job, and shows that the sender knows the job's secret
    Rank source;
    std::uint32_t sequence;
    std::uint32_t acked;
    std::uint16_t generation; // the pair's, see recovery.hpp; packets of any other are dropped
    Kind kind;
    std::uint8_t version;
};

template <class Value>
Packet as_packet(const Value& value)
{
    return std::as_bytes(std::span(&value, 1));
}

template <class Value>
Value payload_as(Packet packet)
{
    if (packet.size() < sizeof(Value)) [[unlikely]] {
        fail("a packet of {} bytes is too short for its kind", packet.size());
    }
    Value value;
    std::memcpy(&value, packet.data(), sizeof value);
    return value;
}

inline WireHeader header_of(Packet packet)
{
    return payload_as<WireHeader>(packet);
}

// Compares sequence numbers and counts, which wrap around.
constexpr bool precedes(std::uint32_t one, std::uint32_t other)
{
    return static_cast<std::int32_t>(one - other) < 0;
}

} // namespace moor::channel
