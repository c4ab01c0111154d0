#include "planner/provider_prechecks.hpp"

#include "planner/score.hpp"

#include <fmt/core.h>

namespace moor::planner {
namespace {

plan::Finding describe_link(const plan::Interface& interface, const std::string& where)
{
    plan::Finding finding = {fmt::format("{} {} on {}", interface.label(), describe(interface.state), where)};
    if (interface.state == plan::LinkState::down) {
        finding.advice = fmt::format("ip link set {} up, on {}", interface.short_name(), where);
    } else if (interface.state == plan::LinkState::unmanaged) {
        finding.advice = "start a subnet manager, such as opensm";
    } else {
        finding.cause = fmt::format("a cable or a switch port of {}", where);
        finding.advice = fmt::format("check the link of {} on {}", interface.short_name(), where);
    }
    return finding;
}

// The connection manager's file does not count, because only some providers need it.
bool cannot_open_nic(const plan::Interface& interface)
{
    return interface.device && !interface.device->inaccessible_file.empty() &&
           !interface.device->inaccessible_file.ends_with("/rdma_cm");
}

} // namespace

bool is_listed_untested(const std::string& provider)
{
    return plan::provider_of(provider).domain_naming == plan::DomainNaming::shared;
}

Obstacle obstacle_of(const plan::NodeRecord& node, const NetworkMember& member, const std::string& provider,
                     bool opaque, bool needs_device)
{
    const plan::Interface& interface = member.interface_in(node);
    const plan::ProviderStack* stack = node.stack(provider);
    const bool offered = stack != nullptr && stack->match.verdict == plan::Verdict::allowed;
    const bool has_domain = offered && stack->domain_on(member.interface) != nullptr;
    if (needs_device && !interface.device && !has_domain) {
        return Obstacle::no_device;
    }
    if (interface.state != plan::LinkState::up) {
        return Obstacle::link_down;
    }
    if (needs_device && cannot_open_nic(interface) && (!has_domain || is_listed_untested(provider))) {
        return Obstacle::no_access;
    }
    if (!opaque && member.address == NetworkMember::no_address) {
        return Obstacle::no_address;
    }
    if (has_domain) {
        return Obstacle::none;
    }
    if (needs_device && !interface.device->inaccessible_file.empty()) {
        return Obstacle::no_access;
    }
    return offered ? Obstacle::not_on_interface : Obstacle::no_provider;
}

plan::Finding describe_obstacle(Obstacle obstacle, const plan::Interface& interface,
                                const std::string& provider, const std::string& where)
{
    const std::string label = interface.label();
    switch (obstacle) {
    case Obstacle::link_down:
        return describe_link(interface, where);
    case Obstacle::no_address:
        if (is_configured(interface)) {
            return {fmt::format("{} has no address on {} that is unique and of the others' IP version", label,
                                where),
                    "", fmt::format("compare ip address show {} on the nodes", interface.short_name())};
        }
        return {fmt::format("{} has no IP address on {}", label, where), "",
                interface.name.empty()
                    ? fmt::format("load ib_ipoib and give {} an address on {}", label, where)
                    : fmt::format("give {} an address on {}", interface.name, where)};
    case Obstacle::no_access:
        return {
            fmt::format("this user cannot open {} on {}, which {} needs", interface.device->inaccessible_file,
                        where, label),
            "the device file is missing or has the wrong permissions",
            interface.device->inaccessible_file.starts_with("/dev/infiniband")
                ? "load the rdma_ucm and ib_uverbs modules, and let jobs and containers use /dev/infiniband"
                : "let jobs and containers use " + interface.device->inaccessible_file};
    case Obstacle::no_provider:
        return {fmt::format("libfabric does not offer {} on {}", provider, where), "",
                fmt::format("fi_info -p '{}' on {}; the library may have been built without it", provider,
                            where)};
    default:
        return {fmt::format("libfabric does not offer {} for {} on {}", provider, label, where), "",
                fmt::format("FI_LOG_LEVEL=info fi_info -p '{}' on {}", provider, where)};
    }
}

} // namespace moor::planner
