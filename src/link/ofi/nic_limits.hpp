// The limits of the RDMA devices that this user can open. The first call opens each device for a moment.
#pragma once

#include "plan/nic_limits.hpp"

#include <optional>
#include <string_view>

namespace moor::link::ofi {

// Those of the device that the domain is named after. None if there is no such device.
std::optional<plan::NicLimits> limits_of_domain(std::string_view domain);

// The limits that every device meets. None if there is no device.
std::optional<plan::NicLimits> common_limits();

bool has_several_devices();
bool devices_differ_in_limits();

} // namespace moor::link::ofi
