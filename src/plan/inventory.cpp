#include "plan/inventory.hpp"

#include <fmt/core.h>

namespace moor::plan {

std::string Interface::title() const
{
    if (!name.empty() || !device) {
        return name;
    }
    return device->port == 1 ? device->name : fmt::format("{}:{}", device->name, device->port);
}

std::string Interface::label() const
{
    return name.empty() || !device ? title() : fmt::format("{} ({}:{})", name, device->name, device->port);
}

} // namespace moor::plan
