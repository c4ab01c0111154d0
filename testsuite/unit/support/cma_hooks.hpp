// Intercepts the engines' CMA system calls, to fix the order of events and to inject faults.
#pragma once

#include <functional>

namespace moor::unit {

// A copy is refused if its hook is set and returns false.
extern std::function<bool()> before_long_read;
extern std::function<bool()> before_write;

} // namespace moor::unit
