// The built-in operators, where an operand or the result is in device memory.
#pragma once

#include "datatype/layout.hpp"
#include "memory/work.hpp"

namespace moor::datatype {

// Up to this size, copying an operand to the host is no slower than starting a kernel.
constexpr Bytes max_reduced_on_host = 32 * KiB;

// False for the few elements that only the CPU can compute with, such as long double.
bool has_device_kernel(Element element);

// Sets out = left op right, for the first `size` bytes of streams of one element. It returns false, and does
// nothing, if all three are in host memory.
bool try_reduce_in_device_memory(memory::Operation operation, Element element, const Buffer& left,
                                 const Buffer& right, const Buffer& out, Bytes size);

} // namespace moor::datatype
