// Moving a batch between one rank's memory and the file, with no help from others.
#pragma once

#include "io/access.hpp"

namespace moor::io {

// Gives how much has moved, which is less than all only for a read at the end of the file. It writes no byte
// but the batch's own, and needs no lock of the library's. `is_locked` asks for one on the range.
Bytes move_directly(Storage& storage, Direction direction, const View& view, const Batch& batch,
                    bool is_locked);

} // namespace moor::io
