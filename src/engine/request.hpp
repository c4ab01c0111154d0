// Operations that finish later. Their memory is the caller's, and must stay in place until they are done.
#pragma once

#include "channel/peer.hpp"
#include "datatype/buffer.hpp"
#include "engine/queue_table.hpp"
#include "util/list.hpp"

namespace moor::engine {

enum class Outcome : std::uint8_t { success, truncated, cancelled };

struct Status {
    Rank source = 0;
    int tag = 0;
    Bytes size = 0;      // what was received; for a probe, what is there
    Bytes sent_size = 0; // what was sent, which is more if the outcome is `truncated`
    Outcome outcome = Outcome::success;
};

// Anything that can be waited for. Other folders derive from it, and finish theirs with Engine::finish.
struct Request : Hook<Request> {
    Request() = default;
    Request(const Request&) = delete;
    Request& operator=(const Request&) = delete;

    // If set, it is called from Engine::progress just after `done` becomes true, where it may start
    // and wait for other operations, and may free this one. Set it before starting the operation, or
    // later if `done` is still false. It is never called from inside a start_ function.
    void (*on_done)(Request&) = nullptr;

    Status status; // a send's has only an outcome
    bool done = false;
    bool is_internal = false; // its on_done runs none of the program's code
    bool is_blocking = false; // whoever starts it makes progress until it is done
};

enum class SendMode : std::uint8_t { standard, synchronous };

// A send or a receive. Once it is done it can be started again. All but the Request is the engine's.
struct Transfer : Request, channel::Outgoing, QueueEntry {
    enum class Stage : std::uint8_t {
        idle,
        posted,       // a receive that has not matched
        queued,       // a send whose first packet waits for room
        withheld,     // a send that waits in a hold, unknown to its receiver
        emptying,     // no send, but a hold's porter
        offered,      // a send whose envelope has gone ahead
        retracting,   // the same, and it was cancelled
        thwarted,     // a send that could not write its half, so it will be asked for after all
        streaming,    // a send whose data goes in packets
        sending_bulk, // a send whose data goes with no copy
        receiving,    // a receive that waits for data
        accessing,    // the network reads or writes a peer's memory
    };

    Stage stage = Stage::idle;
    SendMode mode = SendMode::standard;
    bool is_in_hold = false; // see holds.hpp
    bool is_get = false;     // while it is accessing
    datatype::Buffer buffer;
    std::uint64_t order = 0; // among posted receives

    // For a rendezvous.
    channel::Peer* peer = nullptr;
    std::uint64_t ticket = 0;       // what the peer calls this transfer
    std::uint64_t peer_address = 0; // of the data in a sender on this node
    std::uint64_t peer_ticket = 0;  // what we call the peer's
    Bytes goal = 0;                 // how much the receiver takes
    Bytes moved = 0;
    Bytes next_offset = 0;
    Bytes end_offset = 0; // of the piece that was asked for last
};

} // namespace moor::engine
