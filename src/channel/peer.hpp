// What a process keeps about another once they have talked.
#pragma once

#include "channel/routes.hpp"
#include "link/shm/endpoint.hpp"
#include "util/clock.hpp"
#include "util/error.hpp"
#include "util/list.hpp"

#include <cstring>
#include <list>
#include <map>
#include <vector>

namespace moor::channel {

// What a packet means. The values are the client's, apart from the channel's own at the top.
enum class Kind : std::uint8_t {
    farewell = 249, // a Farewell; see kin.cpp
    grant,          // see stripes.hpp
    landed,
    receipt_request,

    // These are outside the sequence, and need no room in the window.
    acknowledgement,
    probe,
    answer, // to a probe, with PieceCounts::received
};

constexpr bool is_sequenced(Kind kind)
{
    return kind < Kind::acknowledgement;
}

// Something that waits for room on the way to a peer.
struct Outgoing : Hook<Outgoing> {
    bool is_copy = false; // the channel's own; the others are the client's
};

constexpr std::uint8_t wire_version = 3;

// Leads every packet on a network.
struct WireHeader {
    std::uint64_t token; // names the sender's job, and shows that it knows the job's secret
    Rank source;
    std::uint32_t sequence;
    std::uint32_t acknowledged;
    std::uint16_t generation; // see routes.hpp; packets of any other are dropped
    Kind kind;
    std::uint8_t version;
};

template <class Value>
Value payload_as(link::Packet packet)
{
    if (packet.size() < sizeof(Value)) [[unlikely]] {
        fail("a packet of {} bytes is too short for its kind", packet.size());
    }
    Value value;
    std::memcpy(&value, packet.data(), sizeof value);
    return value;
}

inline WireHeader header_of(link::Packet packet)
{
    return payload_as<WireHeader>(packet);
}

// For counts, which wrap round.
constexpr bool precedes(std::uint32_t one, std::uint32_t other)
{
    return static_cast<std::int32_t>(one - other) < 0;
}

// The bulk transfers that the links have finished in this epoch.
struct PieceCounts {
    std::uint32_t sent = 0;
    std::uint32_t landed = 0; // how many of those the peer has said that it has
    std::uint32_t received = 0;
    std::uint32_t reported = 0; // how many of those the peer has been told of unasked
};

// For telling that nothing moves, and why.
struct Stall {
    std::uint32_t progress = 0;
    Instant doubt_at = {};
    Instant probe_at = {};
    int unanswered = 0;
    int fruitless = 0; // probes that were answered, while what went before them had not arrived
    bool was_answered = false;
};

enum class Greeting : std::uint8_t { due, sent, heard };

// The state of ordered, exactly-once delivery over a network. Sequence numbers count units of window,
// not packets, so that an acknowledgement alone tells how much room has come back.
struct Conversation {
    using Packets = std::list<std::vector<std::byte>>; // whole, and in order

    std::uint32_t sent = 0;
    std::uint32_t delivered = 0; // how much of that the peer has acknowledged
    std::uint32_t received = 0;
    std::uint32_t reported = 0; // how much of that we have acknowledged
    std::uint32_t receipt_requested_at = 0;
    std::uint16_t epoch = 0;
    Route route;
    bool owes_receipt = false;
    bool owes_answer = false;
    bool owes_probe = false;
    std::map<std::uint32_t, std::vector<std::byte>> early; // whole packets, by sequence
    int bulks = 0;                                         // under way, in either direction
    PieceCounts pieces;
    Stall stall;

    // With several rails; see failover.hpp.
    bool is_kept = false;
    bool is_held = false;
    Greeting greeting = Greeting::heard;
    Packets kept;
    Packets to_replay; // they follow those

    bool has_dues() const { return owes_receipt || owes_answer || owes_probe || !to_replay.empty(); }
};

enum class Disconnect : std::uint8_t { temporary, permanent };

// What has crossed the network since the last farewells. It matters only for a process of another job.
struct Parting {
    bool has_told = false;
    bool has_heard = false;
    bool is_gone = false; // it has finalized, so the client's packets to it are dropped
    int unanswered = 0;   // of our farewells

    void note_sent(Kind kind) { has_told = kind < Kind::farewell || (has_told && kind != Kind::farewell); }
};

// The eager budget and the like, which the client keeps here.
struct Credit {
    Bytes allowance = 0;
    bool paused_by_peer = false;
    bool paused_by_us = false;
    int offers_in_pause = 0;
    std::uint64_t latest_offer = 0; // its ticket
    std::uint64_t flow_heard = 0;   // the serial of the peer's latest word on pausing
};

struct Peer : Hook<Peer> { // linked while it has something to send
    link::shm::RingWriter ring;
    Credit credit;
    Bytes max_copied = 0; // a longer packet is better gathered; see Channel::try_send_gathered
    Bytes max_packet = 0;
    List<Outgoing, Outgoing> backlog; // in order, and ahead of any new packet
    List<Outgoing, Outgoing> streams; // bulk data, which takes the room that the backlog leaves
    PeerId id = {};
    int place = -1; // in the shared memory of `port`
    link::shm::Endpoint* port = nullptr;
    link::shm::PairSlot hatch; // none to another job, whose process may write in another annex than ours
    Conversation conversation;
    Parting parting;

    bool is_local() const { return static_cast<bool>(ring); }
};

// Lets one peer access exposed memory, for as long as its epoch lasts.
struct RemoteKey {
    link::RemoteAddress start;
    std::uint16_t generation = 0;
    bool is_valid = false;
};

// What a link is given as the owner of a bulk transfer, an access or a gathered packet.
struct Piece {
    Peer* peer = nullptr;
    bool is_inbound = false;
    void* owner = nullptr; // the client's, unless it is bulk data of a conversation that is kept
    bool is_access = false;
    bool is_packet = false;
};

} // namespace moor::channel
