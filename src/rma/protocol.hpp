// The messages of a window. They are ordinary point-to-point messages in the window's own context, so they
// arrive in order and exactly once, even across a failover.
//
// An operation is one message from origin to target: an OpHeader, its strided runs, and then its data.
//
//   Opcode            Runs  Data                        Reply
//   put               many  the bytes                   none
//   get               many                              the bytes
//   put_bulk          one   follows, on reply_tag + 1   a status, once the data has arrived
//   get_bulk          one                               the bytes, sent straight from the window
//   accumulate        many  the operand                 none
//   get_accumulate    many  the operand, unless no_op   the old bytes
//   compare_and_swap  one   new value, expected value   the old value
//   flush                                               a status
//   lock                                                a status, once the lock is held
//   unlock                                              a status
//   lock_changed                                        none; the target retries its queued lock requests
//   get_key                                             a RemoteKey for the whole segment
//
// A status is one byte. An empty reply, in place of a status or of data, means that the operation was out of
// range. The next flush or unlock reports that for a put or an accumulate. An empty reply to a lock means
// that a shared_deferred request found a queue, and must be sent again.
#pragma once

#include "datatype/strided_runs.hpp"
#include "rma/accumulate.hpp"
#include "rma/locks.hpp"

namespace moor::rma {
using datatype::StridedRun;
}

namespace moor::rma::protocol {

constexpr int op_tag = 0;       // an operation
constexpr int post_tag = 1;     // empty: the target has opened an exposure epoch
constexpr int complete_tag = 2; // empty: the origin has closed its access epoch
constexpr int handover_tag = 3; // see handover.hpp
constexpr int stop_tag = 4;     // empty: the sender has stopped using the NIC

// The origin chooses an even tag for each reply, from this one on.
constexpr int first_reply_tag = 6;

enum class Opcode : std::uint8_t {
    put,
    get,
    put_bulk,
    get_bulk,
    accumulate,
    get_accumulate,
    compare_and_swap,
    flush,
    lock,
    unlock,
    lock_changed,
    get_key,
};

struct OpHeader {
    Opcode opcode = Opcode::flush;
    LockKind lock = LockKind::shared;
    AccumulateOp op = {};
    std::int32_t reply_tag = 0;
    Count run_count = 0;
    Bytes size = 0; // of all the runs together
};

// These limits make an operation fit in one network packet.
constexpr Count max_runs = 96;
constexpr Bytes max_data = 12 * KiB;
constexpr Bytes max_op_size = sizeof(OpHeader) + max_runs * sizeof(StridedRun) + max_data;

} // namespace moor::rma::protocol
