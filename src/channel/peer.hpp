// What a process keeps about another once they have talked.
#pragma once

#include "base/clock.hpp"
#include "base/list.hpp"
#include "link/shm/port.hpp"

#include <map>
#include <vector>

namespace moor::channel {

// What a packet means. The values are the client's, apart from the channel's own at the top.
enum class Kind : std::uint8_t {
    farewell = 253,        // a Farewell; see kin.cpp
    acknowledgement = 254, // outside the sequence
    receipt_request = 255,
};

// Something that waits for room on the way to a peer.
struct Outgoing : Hook<Outgoing> {
    bool is_copy = false; // the channel's own; the others are the client's
};

constexpr std::uint8_t wire_version = 1;

// Leads every packet on a network.
struct WireHeader {
    std::uint64_t token; // names the sender's job, and shows that it knows the job's secret
    Rank source;
    std::uint32_t sequence;
    std::uint32_t acknowledged;
    std::uint16_t epoch; // of the sender's rail; packets of any other are dropped
    Kind kind;
    std::uint8_t version;
};

// The state of ordered, exactly-once delivery over a network. Sequence numbers count units of window,
// not packets, so that an acknowledgement alone tells how much room has come back.
struct Conversation {
    std::uint32_t sent = 0;
    std::uint32_t delivered = 0; // how much of that the peer has acknowledged
    std::uint32_t received = 0;
    std::uint32_t reported = 0; // how much of that we have acknowledged
    std::uint16_t epoch = 0;
    std::uint8_t rail = 0; // which of the channel's links carries it
    bool owes_receipt = false;
    std::map<std::uint32_t, std::vector<std::byte>> early; // whole packets, by sequence

    // For telling that nothing moves.
    std::uint32_t receipt_requested_at = 0;
    std::uint32_t delivered_at_review = 0;
    Instant doubt_at = {};
};

enum class Farewell : std::uint8_t { for_a_while, for_good };

// What has crossed the network since the last farewells. It matters only for a process of another job.
struct Parting {
    bool has_told = false;
    bool has_heard = false;
    bool is_gone = false; // it has finalized, so the client's packets to it are dropped
    int unanswered = 0;   // of our farewells

    void note_sent(Kind kind) { has_told = kind < Kind::farewell || (has_told && kind != Kind::farewell); }
};

// The eager budget, which the client keeps here.
struct Credit {
    Bytes allowance = 0;
    bool paused_by_peer = false;
    bool paused_by_us = false;
};

struct Peer : Hook<Peer> { // linked while it has something to send
    link::shm::RingWriter ring;
    Credit credit;
    Bytes max_packet = 0;
    List<Outgoing, Outgoing> backlog; // in order, and ahead of any new packet
    List<Outgoing, Outgoing> streams; // bulk data, which takes the room that the backlog leaves
    PeerId id = {};
    int place = -1; // in the shared memory of `port`
    link::shm::Port* port = nullptr;
    Conversation conversation;
    Parting parting;

    bool is_local() const { return static_cast<bool>(ring); }
};

} // namespace moor::channel
