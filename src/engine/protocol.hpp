// The packets that engines exchange.
//
// A small message is one `eager` packet. Any other starts with an `offer`, which the receiver answers
// when it matches: with `taken` if it could get the data by itself, or else with `ask`, upon which the
// sender moves the data in bulk or in `data` packets. Neighbours have shorter ways; see neighbours.cpp.
#pragma once

#include "channel/peer.hpp"
#include "engine/envelope.hpp"

namespace moor::engine::protocol {

constexpr channel::Kind eager{0};        // Envelope, then the data
constexpr channel::Kind rts{1};          // Offer, then the data of a small synchronous send
constexpr channel::Kind fin{2};          // Reply
constexpr channel::Kind cts{3};          // Ask
constexpr channel::Kind data{4};         // Data, then the bytes
constexpr channel::Kind retract{5};      // Offer: the send was cancelled
constexpr channel::Kind retracted{6};    // Reply: it had not matched, and now never will
constexpr channel::Kind flow{7};         // Flow
constexpr channel::Kind help{8};         // Help; see neighbours.cpp
constexpr channel::Kind helped{9};       // Helped
constexpr channel::Kind push{10};        // Offer, whose data follows unasked
constexpr channel::Kind piece{11};       // some of that data
constexpr channel::Kind holding{12};     // Holding; see holds.hpp
constexpr channel::Kind want{13};        // Envelope
constexpr channel::Kind ahead{14};       // Offer, out of its turn
constexpr channel::Kind turn{15};        // Offer, which was made before: nothing older is held any more
constexpr channel::Kind copy_failed{16}; // Reply: a copy between two neighbours' memories has failed

struct Rts {
    Envelope envelope;
    std::uint64_t ticket;
    Bytes size;
    std::uint64_t address; // zero if the data must be asked for in packets
};

struct Reply {
    std::uint64_t ticket;
};

// It overtakes a backlog, or two ranks that flood each other would learn of it only afterwards.
struct Flow {
    std::uint64_t serial;    // the highest counts
    std::uint64_t is_paused; // too much is unexpected here: send envelopes only
};

struct Holding {
    Envelope envelope;        // with any tag
    std::uint64_t is_renewed; // the hold was there before this pause
};

struct Cts {
    std::uint64_t sender_ticket;
    std::uint64_t receiver_ticket; // also the cookie of a bulk transfer
    Bytes goal;                    // how much of the message the receiver takes in all
    Bytes offset;
    Bytes size;
    std::uint64_t wants_bulk;
};

struct Help {
    std::uint64_t sender_ticket;
    std::uint64_t receiver_ticket;
    std::uint64_t address; // in the receiver's memory
    Bytes offset;
    Bytes size;
};

struct Helped {
    std::uint64_t ticket;
    std::uint64_t has_written;
};

struct Data {
    std::uint64_t ticket;
};

} // namespace moor::engine::protocol
