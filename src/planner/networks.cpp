#include "planner/networks.hpp"

#include "planner/nic_assignment.hpp"
#include "planner/score.hpp"
#include "util/hostlist.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

#include <cstring>
#include <map>

namespace moor::planner {
namespace {

IpAddress without_prefix(IpAddress address)
{
    address.prefix = 0;
    return address;
}

bool comes_before(const IpAddress& one, const IpAddress& other)
{
    return std::memcmp(&one, &other, sizeof one) < 0;
}

// Every interface has such an address, and all are in one subnet, so it says nothing about what is connected.
bool is_ipv6_link_local(const IpAddress& address)
{
    return address.size == 16 && address.is_link_local();
}

// Builds one network for each key that an interface of node 0 has. The nodes must be added in order.
template <class Key>
class Grouping {
public:
    void add(std::size_t node, const Key& key, NetworkMember member)
    {
        if (node == 0 && positions_.emplace(key, networks_.size()).second) {
            networks_.emplace_back();
        }
        if (const auto found = positions_.find(key); found != positions_.end()) {
            Network& network = networks_[found->second];
            const bool repeated = network.members.size() > network.starts.back() &&
                                  network.members.back().interface == member.interface;
            if (network.starts.size() == node + 1 && !repeated) {
                network.members.push_back(member);
            }
        }
    }

    void end_node()
    {
        for (Network& network : networks_) {
            if (network.members.size() > network.starts.back()) {
                network.starts.push_back(network.members.size());
            }
        }
    }

    std::vector<Network> complete(std::size_t nodes)
    {
        std::erase_if(networks_, [&](const Network& network) { return network.starts.size() != nodes + 1; });
        return std::move(networks_);
    }

private:
    std::map<Key, std::size_t> positions_;
    std::vector<Network> networks_;
};

enum class AddressFamily { v4, v6, v6_link_local };

AddressFamily family_of(const IpAddress& address)
{
    return address.size == 4             ? AddressFamily::v4
           : is_ipv6_link_local(address) ? AddressFamily::v6_link_local
                                         : AddressFamily::v6;
}

class NetworkFinder {
public:
    explicit NetworkFinder(const plan::Job& job) : job_(job), duplicates_(job) {}

    std::vector<Network> run();

private:
    void group(std::size_t node);
    void add_in_each_family(const Network& network);
    void add_preferred_interfaces();
    void add(const Network& network);

    bool is_usable(const IpAddress& address) const { return !duplicates_.contain(address); }
    bool is_working(const Network& network) const;
    bool repeats_subnets(const Network& network) const;

    const plan::Job& job_;
    DuplicateAddresses duplicates_;
    Grouping<IpAddress> by_subnet_;
    Grouping<std::string> by_name_;
    // The number is 0 for all of a node's interfaces with those traits, and n for only the nth of them.
    Grouping<std::pair<InterfaceTraits, int>> by_traits_;
    Grouping<bool> by_role_;
    std::vector<Network> found_;
};

void NetworkFinder::group(std::size_t node)
{
    const std::vector<plan::Interface>& interfaces = job_.nodes[node].interfaces;
    std::vector<InterfaceTraits> seen;
    for (std::size_t index = 0; index < interfaces.size(); ++index) {
        const plan::Interface& interface = interfaces[index];
        const NetworkMember member = {static_cast<std::uint8_t>(index)};
        if (!is_eligible(interface, job_.spans_nodes())) {
            continue;
        }
        bool addressed = false;
        for (std::size_t position = 0; position < interface.addresses.size(); ++position) {
            const IpAddress& address = interface.addresses[position];
            if (is_usable(address)) {
                addressed = true;
                if (!is_ipv6_link_local(address)) {
                    by_subnet_.add(node, address.subnet(), {member.interface, std::uint8_t(position)});
                }
            }
        }
        by_name_.add(node, interface.short_name(), member);
        if (interface.state == plan::LinkState::up && (addressed || interface.device)) {
            const InterfaceTraits traits = InterfaceTraits::of(interface);
            seen.push_back(traits);
            by_traits_.add(node, {traits, 0}, member);
            by_traits_.add(node, {traits, std::ranges::count(seen, traits)}, member);
            if (interface.management) {
                by_role_.add(node, true, member);
            }
        }
    }
    by_subnet_.end_node();
    by_name_.end_node();
    by_traits_.end_node();
    by_role_.end_node();
}

// Keeps the healthiest and fastest of a node's members, and all others with the same health and traits.
void keep_best(const plan::NodeRecord& node, std::span<const NetworkMember> members,
               std::vector<NetworkMember>& kept)
{
    if (members.size() == 1) {
        kept.push_back(members[0]);
        return;
    }
    const auto health = [&](const NetworkMember& member) {
        return std::pair(member.interface_in(node).state != plan::LinkState::up,
                         member.address == NetworkMember::no_address);
    };
    const NetworkMember& best = *std::ranges::min_element(members, {}, [&](const NetworkMember& member) {
        const plan::Interface& interface = member.interface_in(node);
        return std::tuple(health(member), interface.match.preference == plan::PolicyMatch::unlisted,
                          -std::int64_t{interface.speed}, interface.management);
    });
    const InterfaceTraits traits = InterfaceTraits::of(best.interface_in(node));
    for (const NetworkMember& member : members) {
        if (health(member) == health(best) && InterfaceTraits::of(member.interface_in(node)) == traits) {
            kept.push_back(member);
        }
    }
}

std::string name_network(const plan::Job& job, const Network& network)
{
    constexpr std::size_t max_shown = 3;
    std::vector<std::string> spellings;
    for (std::size_t node = 0; node < job.nodes.size() && spellings.size() <= max_shown; ++node) {
        const auto same_name = [&](const NetworkMember& one, const NetworkMember& other) {
            const std::string& name = one.interface_in(job.nodes[node]).name;
            return !name.empty() && name == other.interface_in(job.nodes[node - 1]).name;
        };
        if (node > 0 &&
            std::ranges::equal(network.members_on(node), network.members_on(node - 1), same_name)) {
            continue;
        }
        std::vector<std::string> names;
        for (const NetworkMember& member : network.members_on(node)) {
            names.push_back(member.interface_in(job.nodes[node]).short_name());
        }
        add_once(spellings, names.size() > 2 ? fold_names(names) : join(names, "+"));
    }
    if (spellings.size() > max_shown) {
        spellings.back() = "...";
    }
    return join(spellings, "/");
}

bool is_same_hardware(const Network& one, const Network& other)
{
    return one.starts == other.starts &&
           std::ranges::equal(one.members, other.members,
                              [](const NetworkMember& left, const NetworkMember& right) {
                                  return left.interface == right.interface &&
                                         (left.address == NetworkMember::no_address) ==
                                             (right.address == NetworkMember::no_address);
                              });
}

bool NetworkFinder::is_working(const Network& network) const
{
    for (std::size_t node = 0; node < job_.nodes.size(); ++node) {
        for (const NetworkMember& member : network.members_on(node)) {
            if (member.address == NetworkMember::no_address ||
                member.interface_in(job_.nodes[node]).state != plan::LinkState::up) {
                return false;
            }
        }
    }
    return true;
}

// Whether the network only recombines interfaces that are already grouped by subnet. That happens when two
// nodes give the same name to different networks.
bool NetworkFinder::repeats_subnets(const Network& network) const
{
    if (network.one_subnet || network.members.size() > job_.nodes.size()) {
        return false;
    }
    for (std::size_t node = 0; node < job_.nodes.size(); ++node) {
        if (std::ranges::none_of(found_, [&](const Network& other) {
                return other.one_subnet &&
                       std::ranges::count(other.members_on(node), network.members[node].interface,
                                          &NetworkMember::interface) > 0;
            })) {
            return false;
        }
    }
    return true;
}

void NetworkFinder::add(const Network& network)
{
    Network pruned;
    pruned.one_subnet = true;
    const IpAddress subnet = network.members[0].address_in(job_.nodes[0]);
    for (std::size_t node = 0; node < job_.nodes.size(); ++node) {
        keep_best(job_.nodes[node], network.members_on(node), pruned.members);
        pruned.starts.push_back(pruned.members.size());
        for (const NetworkMember& member : pruned.members_on(node)) {
            pruned.one_subnet = pruned.one_subnet && subnet.contains(member.address_in(job_.nodes[node]));
        }
    }
    const auto same = [&](const Network& other) { return is_same_hardware(pruned, other); };
    if (std::ranges::none_of(found_, same) && !repeats_subnets(pruned)) {
        pruned.name = name_network(job_, pruned);
        found_.push_back(std::move(pruned));
    }
}

// Adds the network once for each address family that any member has, with addresses of that family. It stops
// after the first family that all members have.
void NetworkFinder::add_in_each_family(const Network& network)
{
    bool added = false;
    for (const AddressFamily family : {AddressFamily::v4, AddressFamily::v6, AddressFamily::v6_link_local}) {
        Network addressed = network;
        std::size_t covered = 0;
        for (std::size_t node = 0; node < job_.nodes.size(); ++node) {
            for (std::size_t index = network.starts[node]; index < network.starts[node + 1]; ++index) {
                NetworkMember& member = addressed.members[index];
                const auto& addresses = member.interface_in(job_.nodes[node]).addresses;
                const auto found = std::ranges::find_if(addresses, [&](const IpAddress& address) {
                    return family_of(address) == family && is_usable(address);
                });
                if (found != addresses.end()) {
                    member.address = found - addresses.begin();
                    ++covered;
                }
            }
        }
        if (covered > 0) {
            add(addressed);
            added = true;
        }
        if (covered == network.members.size()) {
            break;
        }
    }
    if (!added) {
        add(network);
    }
}

// If no grouping gives a working network, there may still be routes between the nodes' preferred interfaces.
void NetworkFinder::add_preferred_interfaces()
{
    Network network;
    for (const plan::NodeRecord& node : job_.nodes) {
        std::vector<plan::Interface> interfaces = node.interfaces;
        for (plan::Interface& interface : interfaces) {
            std::erase_if(interface.addresses, [&](const IpAddress& address) { return !is_usable(address); });
        }
        const auto preferred = preferred_interfaces(interfaces, job_.policy, job_.nodes.size());
        if (preferred.empty() || !is_eligible(*preferred[0], job_.spans_nodes())) {
            return;
        }
        network.members.push_back({static_cast<std::uint8_t>(preferred[0] - interfaces.data())});
        network.starts.push_back(network.members.size());
    }
    add_in_each_family(network);
}

std::vector<Network> NetworkFinder::run()
{
    const std::size_t nodes = job_.nodes.size();
    for (std::size_t node = 0; node < nodes; ++node) {
        group(node);
    }
    for (const Network& network : by_subnet_.complete(nodes)) {
        add(network);
    }
    for (const auto& networks :
         {by_name_.complete(nodes), by_traits_.complete(nodes), by_role_.complete(nodes)}) {
        for (const Network& network : networks) {
            const bool known = std::ranges::any_of(found_, [&](const Network& other) {
                return other.one_subnet && other.starts == network.starts &&
                       std::ranges::equal(other.members, network.members, {}, &NetworkMember::interface,
                                          &NetworkMember::interface);
            });
            if (!known) {
                add_in_each_family(network);
            }
        }
    }
    if (std::ranges::none_of(found_, [&](const Network& network) { return is_working(network); })) {
        add_preferred_interfaces();
    }

    // A report identifies a network by its name, so names must be unique.
    std::map<std::string, int> uses;
    for (Network& network : found_) {
        if (const int use = ++uses[network.name]; use > 1) {
            network.name += fmt::format("#{}", use);
        }
    }
    return std::move(found_);
}

} // namespace

DuplicateAddresses::DuplicateAddresses(const plan::Job& job)
{
    std::vector<IpAddress> claimed;
    for (const plan::NodeRecord& node : job.nodes) {
        const std::size_t first = claimed.size();
        for (const plan::Interface& interface : node.interfaces) {
            if (interface.state != plan::LinkState::up || !is_eligible(interface, true)) {
                continue;
            }
            for (const IpAddress& address : interface.addresses) {
                const IpAddress host = without_prefix(address);
                if (!is_ipv6_link_local(host) &&
                    std::find(claimed.begin() + first, claimed.end(), host) == claimed.end()) {
                    claimed.push_back(host);
                }
            }
        }
    }
    std::ranges::sort(claimed, comes_before);
    for (std::size_t index = 1; index < claimed.size(); ++index) {
        if (claimed[index] == claimed[index - 1] && (sorted_.empty() || sorted_.back() != claimed[index])) {
            sorted_.push_back(claimed[index]);
        }
    }
}

bool DuplicateAddresses::contain(IpAddress address) const
{
    return std::ranges::binary_search(sorted_, without_prefix(address), comes_before);
}

std::vector<Network> find_networks(const plan::Job& job)
{
    return NetworkFinder(job).run();
}

} // namespace moor::planner
