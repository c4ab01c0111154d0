#include "plan/plan.hpp"

#include "plan/routing.hpp"
#include "util/error.hpp"

#include <endian.h>
#include <netinet/in.h>

#include <cstring>

// An image has three parts: the encoded header, a table with the end offset of each node's entry (32 bits,
// little-endian), and the entries. Each entry is encoded separately, so that it can be read without the
// others.

namespace moor::plan {

Rail Nic::rail(const std::string& provider, std::uint16_t port) const
{
    return {provider, domain, interface, address.socket(port, index), device, gpu_direct};
}

std::size_t NodePlan::nic_of(int local) const
{
    if (nics.empty()) {
        fail("the plan gives {} no network", name);
    }
    return local < std::ssize(nic_of_rank) ? nic_of_rank[local] : local % nics.size();
}

void NodePlan::check() const
{
    if (std::ranges::any_of(nic_of_rank, [&](std::uint8_t index) { return index >= nics.size(); })) {
        fail("the plan puts a rank of {} on a NIC that the node lacks", name);
    }
}

PlanWriter::PlanWriter(std::string provider, bool opaque, Placement placement, Rails rails)
    : provider_(std::move(provider)),
      opaque_(opaque),
      placement_(std::move(placement)),
      rails_(std::move(rails))
{
}

void PlanWriter::add(const NodePlan& node)
{
    Writer(entries_).all(node);
    ends_.push_back(htole32(entries_.size()));
}

Encoded PlanWriter::finish() const
{
    Encoded image;
    Writer writer(image);
    writer.all(provider_, opaque_, placement_, rails_, ends_.size());
    writer.raw(std::as_bytes(std::span(ends_)));
    writer.raw(entries_);
    return image;
}

Plan::Plan(std::span<const std::byte> image)
{
    Reader reader(image);
    reader.all(provider_, opaque_, placement_, rails_, node_count_);
    const std::size_t table_size = node_count_ * sizeof(std::uint32_t);
    if (reader.rest().size() < table_size || placement_.node_count() > node_count_) {
        fail("the plan is cut short");
    }
    ends_ = reader.rest().first(table_size);
    entries_ = reader.rest().subspan(table_size);
}

NodePlan Plan::node(NodeId node) const
{
    const auto end_of = [&](std::size_t index) {
        std::uint32_t end = 0;
        std::memcpy(&end, &ends_[index * sizeof end], sizeof end);
        return le32toh(end);
    };
    const std::size_t index = index_of(node);
    if (index >= node_count_) {
        fail("a plan of {} nodes has no node {}", node_count_, index);
    }
    const std::size_t start = index == 0 ? 0 : end_of(index - 1);
    const std::size_t end = end_of(index);
    if (start > end || end > entries_.size()) {
        fail("the plan is cut short");
    }
    return decode<NodePlan>(entries_.subspan(start, end - start));
}

Rail Plan::rail_of(Rank rank) const
{
    const Location location = placement_.location_of(rank);
    const NodePlan entry = node(location.node);
    return entry.nics[entry.nic_of(location.local_rank)].rail(provider_,
                                                              port_at(entry.ports, location.local_rank));
}

std::vector<Rail> Plan::rails_of(Rank rank) const
{
    const Location location = placement_.location_of(rank);
    const NodePlan entry = node(location.node);
    std::vector<Rail> rails;
    for (const std::optional<NicPort>& port : endpoints_of(rails_, {.rails = ~Bits{0}}, entry, location)) {
        if (port) {
            rails.push_back(entry.nic(port->rail, port->nic)
                                .rail(provider(port->rail), port_at(entry.ports, location.local_rank)));
        }
    }
    return rails;
}

FabricAddress Plan::address_of(Rank rank, Rank sender) const
{
    FabricAddress address = rail_of(rank).address;
    if (!IpAddress::from_socket(address).is_link_local()) {
        return address;
    }
    const Location location = placement_.location_of(sender);
    const NodePlan entry = node(location.node);
    return with_ipv6_scope(std::move(address), entry.nics[entry.nic_of(location.local_rank)].index);
}

FabricAddress with_ipv6_scope(FabricAddress address, std::uint32_t scope)
{
    const IpAddress ip = IpAddress::from_socket(address);
    if (address.size() == sizeof(sockaddr_in6) && ip.size == sizeof(in6_addr) && ip.is_link_local()) {
        std::memcpy(&address[offsetof(sockaddr_in6, sin6_scope_id)], &scope, sizeof scope);
    }
    return address;
}

} // namespace moor::plan
