#include "link/ofi/nic_limits.hpp"

#include "os/libibverbs.hpp"
#include "plan/inventory.hpp"

#include <algorithm>

namespace moor::link::ofi {
namespace {

using LimitsByDevice = std::map<std::string, plan::NicLimits>;

const LimitsByDevice& limits_by_device()
{
    static const LimitsByDevice devices = [] {
        const auto count = [](int value) { return static_cast<std::uint32_t>(std::max(value, 0)); };
        LimitsByDevice found;
        for (const auto& [name, device] : os::query_devices()) {
            if (device.max_cqe > 0 && device.max_qp_wr > 0) {
                found[name] = {count(device.max_qp), count(device.max_qp_wr), count(device.max_cqe),
                               count(device.max_srq), count(device.max_srq_wr)};
            }
        }
        return found;
    }();
    return devices;
}

} // namespace

std::optional<plan::NicLimits> limits_of_domain(std::string_view domain)
{
    for (const auto& [name, limits] : limits_by_device()) {
        if (plan::is_domain_of(domain, name)) {
            return limits;
        }
    }
    return std::nullopt;
}

std::optional<plan::NicLimits> common_limits()
{
    std::optional<plan::NicLimits> common;
    for (const auto& [name, limits] : limits_by_device()) {
        const plan::NicLimits other = common.value_or(limits);
        common = {std::min(limits.max_qp, other.max_qp), std::min(limits.max_qp_wr, other.max_qp_wr),
                  std::min(limits.max_cqe, other.max_cqe), std::min(limits.max_srq, other.max_srq),
                  std::min(limits.max_srq_wr, other.max_srq_wr)};
    }
    return common;
}

bool has_several_devices()
{
    return limits_by_device().size() > 1;
}

bool devices_differ_in_limits()
{
    return std::ranges::any_of(limits_by_device(),
                               [](const auto& device) { return device.second != common_limits(); });
}

} // namespace moor::link::ofi
