// How a provider serves RMA.
#pragma once

#include <cstdint>

namespace moor::plan {

enum class RmaSupport : std::uint8_t {
    none,
    software, // the target must poll
    hardware, // the target's NIC serves it
};

} // namespace moor::plan
