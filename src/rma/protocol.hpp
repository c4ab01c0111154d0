// The messages of a window. They are ordinary ones in the window's own context, so they arrive in order and
// exactly once, whatever happens to a rail.
#pragma once

#include "datatype/strided_runs.hpp"
#include "rma/accumulate.hpp"
#include "rma/locks.hpp"

namespace moor::rma {
using datatype::StridedRun;
}

namespace moor::rma::protocol {

constexpr int order_tag = 0;    // an Order, its stripes, and its data
constexpr int post_tag = 1;     // empty: the target has opened an exposure epoch
constexpr int complete_tag = 2; // empty: the origin has closed its access epoch

// An order that is answered names a tag for that. Bulk data from the origin has the tag after it.
constexpr int first_answer_tag = 4;

// An answer is the bytes that were asked for, or else one byte. An empty one means that this access, or an
// earlier one that had no answer, lay outside the window.
enum class Verb : std::uint8_t {
    write,            // not answered
    read,             //
    write_bulk,       // one run, whose data follows in a message of its own
    read_bulk,        // one run, which is sent from where it lies
    update,           // not answered
    read_and_update,  //
    compare_and_swap, // the data is the new value and then the expected one
    flush,            //
    lock,             // answered once it is held, or at once with nothing if it is to defer
    unlock,           //
    nudge,            // not answered: the lock has changed hands
    pass,             // answered with a channel::RemoteKey for the whole part
};

struct Order {
    Verb verb = Verb::flush;
    LockKind lock = LockKind::shared;
    AccumulateOp update = {};
    std::int32_t answer_tag = 0;
    Count stripes = 0;
    Bytes size = 0; // of the stripes together
};

// An order fits in one packet of a network.
constexpr Count most_stripes = 96;
constexpr Bytes most_data = 12 * KiB;
constexpr Bytes largest_order = sizeof(Order) + most_stripes * sizeof(StridedRun) + most_data;

} // namespace moor::rma::protocol
