// The description of a node that its agent sends to the hub.
#pragma once

#include "plan/inventory.hpp"
#include "plan/task_binding.hpp"

namespace moor::plan {

// The libfabric domain through which a provider stack uses one interface.
struct InterfaceDomain {
    std::uint8_t interface = 0; // index into NodeRecord::interfaces
    std::string domain;

    friend bool operator==(const InterfaceDomain&, const InterfaceDomain&) = default;

    void fields(auto& visit)
    {
        visit("interface", interface);
        visit("domain", domain);
    }
};

// A provider with its utility layers, such as "verbs;ofi_rxm", as libfabric offers it on this node.
struct ProviderStack {
    std::string provider;
    bool opaque = false; // its addresses are not an IP address and a port
    bool rma = false;
    PolicyMatch match = {};
    std::vector<InterfaceDomain> domains = {};

    const InterfaceDomain* domain_on(std::uint8_t interface) const; // null if not offered there

    friend bool operator==(const ProviderStack&, const ProviderStack&) = default;

    void fields(auto& visit)
    {
        visit("provider", provider);
        visit("opaque", opaque);
        visit("rma", rma);
        visit("standing", match);
        visit("reaches", domains);
    }
};

struct NodeRecord {
    // Indices of interfaces and of addresses must fit in one byte.
    static constexpr std::size_t max_interfaces = 250;
    static constexpr std::size_t max_addresses = 16; // of one interface

    std::string name;
    std::vector<Interface> interfaces;
    std::vector<ProviderStack> stacks;
    std::vector<TaskBinding> tasks; // only if the job is to be explained
    std::vector<Gpu> gpus;          // likewise

    // planner::make_record sets the fields above, and the agent sets the rest.
    Ports ports;                  // one for each local rank, in order
    std::uint16_t probe_port = 0; // where the prober listens, on all of the node's addresses
    std::string error;            // why the node cannot take part at all, such as no libfabric
    std::string provider_hint;    // why a provider may be missing, such as a wrong FI_PROVIDER_PATH
    std::optional<std::uint64_t> lock_limit; // the ranks' hard RLIMIT_MEMLOCK; none if it is unlimited

    // See os::host_id_of. A report does not need it, so `fields` leaves it out and the message that carries
    // the record sends it separately.
    std::uint64_t host_id = 0;

    const ProviderStack* stack(std::string_view provider) const; // null if it is not offered here

    void check() const;
    void fields(auto& visit)
    {
        visit("name", name);
        visit("interfaces", interfaces);
        visit("stacks", stacks);
        visit("tasks", tasks);
        visit("gpus", gpus);
        visit("ports", ports);
        visit("probe_port", probe_port);
        visit("error", error);
        visit("remark", provider_hint);
        visit("lock_limit", lock_limit);
    }
};

} // namespace moor::plan
