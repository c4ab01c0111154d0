// Operations that complete later. Their memory is the caller's, and must stay in place until they are done.
#pragma once

#include "channel/backlog.hpp"
#include "channel/bulk_protocol.hpp"
#include "datatype/buffer.hpp"
#include "engine/queue_table.hpp"
#include "util/list.hpp"

namespace moor::engine {

struct Peer;

// How packets refer to a transfer; see request_table.hpp. 0 means none.
using RequestId = std::uint64_t;

enum class Outcome : std::uint8_t { success, truncated, cancelled };

struct Status {
    Rank source = 0;
    int tag = 0;
    Bytes size = 0;      // what was received; for a probe, the whole message
    Bytes sent_size = 0; // more than `size` if the outcome is `truncated`
    Outcome outcome = Outcome::success;
};

// Anything that can be waited for. Other folders derive from it, and complete theirs with Engine::finish.
struct Request : Hook<Request> {
    Request() = default;
    Request(const Request&) = delete;
    Request& operator=(const Request&) = delete;

    // If set, Engine::progress calls it just after `done` becomes true. It may start and wait for other
    // operations, and may free this one. Set it before starting the operation, or later if `done` is still
    // false. It is never called from inside a start_ function.
    void (*on_done)(Request&) = nullptr;

    Status status; // a send's has only an outcome
    bool done = false;
    bool is_internal = false; // `on_done` runs none of the program's code
    bool is_blocking = false; // the caller makes progress until this request is done
};

enum class SendMode : std::uint8_t { standard, synchronous };

// What the engine puts in a peer's backlog: a Transfer, or a whole DeferredQueue.
struct BacklogItem : channel::PendingSend {
    bool is_deferred_queue = false;
};

// A send, a receive or an RMA operation. Once it is done it can be started again. Only the engine writes the
// members that are not Request's.
struct Transfer : Request, BacklogItem, QueueEntry {
    // The transitions are in long_eager.hpp, rendezvous.hpp, shm_rendezvous.hpp and flow_control.hpp.
    enum class Stage : std::uint8_t {
        idle,

        // Receives
        posted,    // not matched yet
        receiving, // matched, and waiting for the data

        // Sends
        queued,          // the first packet waits for room
        deferred,        // in a DeferredQueue, and unknown to the receiver
        rts_sent,        // waiting for a CTS or a FIN
        cancelling,      // the same, and `cancel` has been sent
        cma_failed,      // could not write its share by CMA, so a CTS will come
        sending_packets, // the data goes in `data` packets
        sending_bulk,    // eagerly, and the link reads the data in place
        sending_device,  // by a put or in pieces; see device_rendezvous.hpp

        rma,
    };

    Stage stage = Stage::idle;
    SendMode mode = SendMode::standard;
    bool is_in_deferred_queue = false; // which may last beyond Stage::deferred
    bool is_get = false;               // in Stage::rma
    datatype::Buffer buffer;
    std::uint64_t order = 0; // among posted receives

    // For a rendezvous.
    Peer* peer = nullptr;
    RequestId request_id = 0;
    RequestId remote_id = 0;          // of the peer's transfer
    std::uint64_t remote_address = 0; // of the data in a local sender
    Bytes accepted_size = 0;          // how much of the message the receiver takes
    Bytes moved_size = 0;
    channel::OfferId offer = {}; // of a send whose memory the channel holds
};

} // namespace moor::engine
