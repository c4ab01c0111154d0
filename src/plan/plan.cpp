#include "plan/plan.hpp"

#include "base/error.hpp"

#include <endian.h>
#include <netinet/in.h>

#include <cstring>

// An image is an encoded header, then where each node's entry ends, in four bytes each with the lowest first,
// then the entries. Each entry is encoded by itself, so that it can be read without the others.

namespace moor::plan {

Rail Lane::rail(const std::string& provider, std::uint16_t port) const
{
    return {provider, domain, interface, address.socket(port, index)};
}

std::vector<std::uint8_t> seat(const std::vector<Interface>& interfaces, std::span<const Lane> lanes,
                               std::span<const Task> tasks)
{
    std::vector<Interface> behind;
    for (const Lane& lane : lanes) {
        const auto found = std::ranges::find(interfaces, lane.interface, &Interface::title);
        behind.push_back(found == interfaces.end() ? Interface{.name = lane.interface} : *found);
    }
    std::vector<const Interface*> choice;
    choice.reserve(behind.size());
    for (const Interface& interface : behind) {
        choice.push_back(&interface);
    }
    return seat(choice, tasks);
}

std::size_t NodePlan::lane_of(int local) const
{
    if (lanes.empty()) {
        fail("the plan gives {} no network", name);
    }
    return local < std::ssize(seats) ? seats[local] : local % lanes.size();
}

void NodePlan::check() const
{
    if (std::ranges::any_of(seats, [&](std::uint8_t lane) { return lane >= lanes.size(); })) {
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
    const Place place = placement_.place_of(rank);
    const NodePlan home = node(place.node);
    return home.lanes[home.lane_of(place.local)].rail(provider_, port_at(home.ports, place.local));
}

FabricAddress Plan::address_of(Rank rank, Rank asker) const
{
    FabricAddress address = rail_of(rank).address;
    if (!IpAddress::from_socket(address).is_link_local()) {
        return address;
    }
    const Place place = placement_.place_of(asker);
    const NodePlan home = node(place.node);
    return rescope(std::move(address), home.lanes[home.lane_of(place.local)].index);
}

FabricAddress rescope(FabricAddress address, std::uint32_t scope)
{
    const IpAddress ip = IpAddress::from_socket(address);
    if (address.size() == sizeof(sockaddr_in6) && ip.size == sizeof(in6_addr) && ip.is_link_local()) {
        std::memcpy(&address[offsetof(sockaddr_in6, sin6_scope_id)], &scope, sizeof scope);
    }
    return address;
}

} // namespace moor::plan
