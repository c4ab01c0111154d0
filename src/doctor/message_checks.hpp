// The two-sided steps of doctor's traffic job. All ranks call each. It returns the time of one repetition.
#pragma once

#include "doctor/ring.hpp"

namespace moor::doctor {

// One message at a time, from and to the same buffers.
Duration check_exchanges(Ring& ring, Bytes size, int count);

// Sizes at and just below each power of two, where protocols change.
Duration check_sizes(Ring& ring);

// All messages at once, to receives that are posted before they come, or only after.
Duration check_burst(Ring& ring, Bytes size, int count);
Duration check_unexpected(Ring& ring, Bytes size, int count);

Duration check_synchronous(Ring& ring);
Duration check_noncontiguous(Ring& ring, Bytes size);

// Returns the receiver's time, which is below the sender's pause only if the receive needs no help from it.
Duration check_busy_sender(Ring& ring);

} // namespace moor::doctor
