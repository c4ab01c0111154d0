#include "plan/inventory.hpp"

#include <fmt/core.h>

namespace moor::plan {

std::string Device::with_port() const
{
    return fmt::format("{}:{}", name, port);
}

std::string Interface::title() const
{
    if (!name.empty() || !device) {
        return name;
    }
    return device->port == 1 ? device->name : device->with_port();
}

std::string Interface::label() const
{
    return name.empty() || !device ? title() : fmt::format("{} ({})", name, device->with_port());
}

} // namespace moor::plan
