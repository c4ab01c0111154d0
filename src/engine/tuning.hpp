// The limits and switches with which an engine is created.
#pragma once

#include "util/ids.hpp"

namespace moor::engine {

struct Tuning {
    Bytes unexpected_limit = 24 * MiB; // above this, senders are paused
    int max_rts_in_pause = 128;        // to each receiver; later sends are deferred
    long min_record_budget = 4096;     // see flow_receiver.cpp
    bool single_copy = true;           // whether CMA may be used
    int ranks_on_node = 1;
    bool busy_wait = false; // waits never sleep
    bool use_cells = false; // see link/shm/cells.hpp; without cells, the engine prefetches rings
};

} // namespace moor::engine
