// Bulk transfers: moving a large message across the network, from the sender's memory with no copy.
//
// The sender makes an Offer, which its client encloses in an RTS. The receiver drives the rest. It cuts the
// message into stripes, and gets each in one of two ways:
//
// - It reads the stripe, if the offer has keys of this generation. The sender takes no part in that.
// - Otherwise it posts a tagged receive, and requests the stripe. That serves providers that do not read,
//   messages that could not be exposed, and whatever is missing after a repair.
//
//   Packet          Payload        From      Meaning
//   stripe_request  StripeRequest  receiver  This stripe's receive is posted: send it.
//   bulk_fin        BulkFin        receiver  All stripes have arrived, so none will be needed again.
//
// Some providers have a rendezvous of their own in each tagged transfer, and no cheap way to expose memory.
// On those the whole message is *sent ahead*, just after its RTS, so that the two rendezvous run side by
// side. The offer then has its tag, and the receiver only posts the receive. It must do that even for a
// message that it does not want, since the sender cannot take it back.
//
// A GPU's memory, at either end, moves only by reads, since a provider may copy part of a tagged transfer.
//
// A receiver whose links refuse its memory, or that cannot read where it must, gives up, and sends no
// `bulk_fin`. The two clients then close the offer, and move the rest themselves.
#pragma once

#include "channel/packet.hpp"
#include "util/ids.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>

namespace moor::channel {

enum class OfferId : std::uint64_t { none };

// A longer message is not sent ahead, because its receiver may need a temporary buffer for all of it.
constexpr Bytes max_sent_ahead = 256 * MiB;

// About how much of such a message the receiver's provider may hold until the receive is posted.
constexpr Bytes max_held_ahead = 64 * KiB;

// Set in the tags that senders choose, and clear in those that receivers choose.
constexpr std::uint64_t ahead_tag_bit = std::uint64_t{1} << 47;

// Offer and BulkFin end in an element for each rail. Those after the last rail in use are not sent.
struct Offer {
    OfferId id = {};
    std::uint32_t generation = 0;
    std::uint16_t rails = 0; // a bit for each rail that has a key
    std::uint8_t ahead_rail = 0;
    std::uint8_t is_in_gpu = 0; // so no stripe may be requested
    link::BulkTag ahead_tag = {};
    Bytes ahead_size = 0; // of the message, or 0 if it is not sent ahead
    std::array<link::RemoteAddress, max_rails> by_rail = {};
};

struct BulkFin {
    OfferId offer = {};
    std::array<Bytes, max_rails> by_rail = {}; // how much was read, for the sender's counters
};

struct StripeRequest {
    OfferId offer = {};
    link::BulkTag tag = {};
    Bytes offset = 0;
    Bytes size = 0;
    std::uint32_t generation = 0;
    std::uint32_t rail = 0;
};

template <class Value>
Packet trim_to_rails(const Value& value, std::uint32_t rails)
{
    return as_packet(value).first(offsetof(Value, by_rail) + std::bit_width(rails) * sizeof value.by_rail[0]);
}

template <class Value>
Value trimmed_payload_as(Packet packet)
{
    if (packet.size() < offsetof(Value, by_rail) || packet.size() > sizeof(Value)) {
        fail("a packet of {} bytes has the wrong size for its kind", packet.size());
    }
    Value value;
    std::memcpy(static_cast<void*>(&value), packet.data(), packet.size());
    return value;
}

// Below this, a second completion takes longer than the second rail saves.
constexpr Bytes min_stripe = 64 * KiB;

// Over how many of these rails a message is striped.
inline int stripe_width(Bytes size, std::uint32_t rails)
{
    return static_cast<int>(std::clamp<Bytes>(size / min_stripe, 1, std::popcount(rails)));
}

// The first of `rails` that is not before `rail`, wrapping around.
inline std::uint32_t rail_from(std::uint32_t rail, std::uint32_t rails)
{
    const std::uint32_t later = rails & (~std::uint32_t{0} << rail);
    return std::countr_zero(later != 0 ? later : rails);
}

} // namespace moor::channel
