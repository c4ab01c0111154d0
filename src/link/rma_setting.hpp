// The setting that decides whether one-sided calls use a link's RMA.
#pragma once

#include "link/link.hpp"

#include <optional>

namespace moor::link {

// The least support that MOOR_PROVIDER_RMA accepts, or none if it is off. Throws an Error for a bad value.
std::optional<RmaSupport> read_min_rma_support();

} // namespace moor::link
