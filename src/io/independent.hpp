// Independent I/O: one rank transfers a batch between its memory and the file. Reads may use data sieving.
#pragma once

#include "io/access.hpp"

namespace moor::io {

// Returns the number of bytes transferred, which is short only for a read at the end of the file. It writes
// only the batch's own bytes, and does not need the library's lock. With `is_locked`, it locks the file
// range.
Bytes transfer_independently(Storage& storage, Direction direction, const View& view, const Batch& batch,
                             bool is_locked);

} // namespace moor::io
