// Moor's kernels, in PTX, which the driver compiles for whatever GPU it has.
#pragma once

#include "memory/work.hpp"

#include <string>
#include <vector>

namespace moor::memory::cuda {

// One module with all of them.
std::string kernel_source();
std::vector<std::string> kernel_names();

// Takes a ScatteredCopy.
constexpr const char* copy_kernel = "copy";

// Takes the left, right and out arrays, the count, and the Operation in 32 bits.
std::string reduction_kernel(const Number& number);

} // namespace moor::memory::cuda
