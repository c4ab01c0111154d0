// Random numbers from the kernel, suitable for secrets and unique names.
#pragma once

#include <cstdint>

namespace moor::os {

std::uint64_t random_number();

} // namespace moor::os
