#include "plan/inventory.hpp"

#include <fmt/core.h>

namespace moor::plan {

std::string Device::with_port() const
{
    return fmt::format("{}:{}", name, port);
}

bool is_domain_of(std::string_view domain, std::string_view device)
{
    return domain.starts_with(device) && (domain.size() == device.size() || domain[device.size()] == '-');
}

void Interface::inherit_port(const Interface& port)
{
    device = port.device;
    speed = speed != 0 ? speed : port.speed;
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

GpuDistance Interface::distance_from_gpu(std::size_t gpu) const
{
    return gpu < gpu_distances.size() ? gpu_distances[gpu] : GpuDistance{};
}

} // namespace moor::plan
