#include "plan/inventory.hpp"

#include <fmt/core.h>

namespace moor::plan {

std::string Device::with_port() const
{
    return fmt::format("{}:{}", name, port);
}

std::string Interface::short_name() const
{
    if (!name.empty() || !device) {
        return name;
    }
    return device->port == 1 ? device->name : device->with_port();
}

std::string Interface::label() const
{
    return name.empty() || !device ? short_name() : fmt::format("{} ({})", name, device->with_port());
}

} // namespace moor::plan
