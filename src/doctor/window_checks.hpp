// The one-sided steps of doctor's traffic job. All ranks call each. It returns the time of one repetition.
#pragma once

#include "doctor/ring.hpp"

namespace moor::doctor {

// To and from the next rank's window, each with a flush.
Duration check_puts(Ring& ring, Bytes size, int count);
Duration check_gets(Ring& ring, Bytes size, int count);

// Each rank's counter is raised by its two neighbours and by itself, and no increment may be lost.
Duration check_locks(Ring& ring);
Duration check_fetch_and_add(Ring& ring);
Duration check_compare_and_swap(Ring& ring);

} // namespace moor::doctor
