// The size of a node's shared memory, which is all that the agent knows of it.
#pragma once

#include "base/ids.hpp"

namespace moor::link::shm {

// All zeros is the segment's valid first state, and only the pages of pairs that talk are touched.
Bytes segment_size(int ranks);

} // namespace moor::link::shm
