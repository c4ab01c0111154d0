// The part of the survey that uses netlink: netdevs, addresses, routes and the neighbour table.
#include "survey/sources.hpp"
#include "survey/survey.hpp"

#include "util/error.hpp"

#include <linux/if.h>
#include <linux/if_arp.h>
#include <netlink/cache.h>
#include <netlink/msg.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <netlink/route/neighbour.h>
#include <netlink/route/route.h>

#include <cstring>
#include <map>
#include <memory>
#include <set>

namespace moor::survey {
namespace {

using plan::Interface;
using plan::LinkState;
using plan::Medium;

using ByIndex = std::map<int, Interface>;

// A snapshot of one of the kernel's tables, such as its links or routes.
template <class Entry>
class KernelTable {
public:
    template <class Fill>
    KernelTable(const char* what, Fill fill)
    {
        const std::unique_ptr<nl_sock, decltype(&nl_socket_free)> socket(nl_socket_alloc(), nl_socket_free);
        int result = socket ? nl_connect(socket.get(), NETLINK_ROUTE) : -NLE_NOMEM;
        nl_cache* cache = nullptr;
        if (result < 0 || (result = fill(socket.get(), &cache)) < 0) {
            fail("cannot read this node's {} from netlink: {}", what, nl_geterror(result));
        }
        cache_.reset(cache);
        for (nl_object* entry = nl_cache_get_first(cache); entry != nullptr;
             entry = nl_cache_get_next(entry)) {
            entries_.push_back(reinterpret_cast<Entry*>(entry));
        }
    }

    auto begin() const { return entries_.begin(); }
    auto end() const { return entries_.end(); }

private:
    std::unique_ptr<nl_cache, decltype(&nl_cache_free)> cache_ = {nullptr, nl_cache_free};
    std::vector<Entry*> entries_;
};

// The destination of a default route has a family and no bytes.
IpAddress address_from(nl_addr* address)
{
    IpAddress result;
    const int family = address != nullptr ? nl_addr_get_family(address) : AF_UNSPEC;
    if (family == AF_INET || family == AF_INET6) {
        result.size = family == AF_INET ? 4 : 16;
        result.prefix = nl_addr_get_prefixlen(address);
        std::memcpy(result.bytes.data(), nl_addr_get_binary_addr(address),
                    std::min<std::size_t>(result.size, nl_addr_get_len(address)));
    }
    return result;
}

std::string_view type_of(rtnl_link* link)
{
    const char* type = rtnl_link_get_type(link);
    return type != nullptr ? type : "";
}

bool is_one_of(std::string_view type, std::initializer_list<std::string_view> types)
{
    return std::ranges::find(types, type) != types.end();
}

// A bridge counts as private until read_links finds a member that leads out of the node.
Medium medium_of(rtnl_link* link)
{
    switch (rtnl_link_get_arptype(link)) {
    case ARPHRD_LOOPBACK:
        return Medium::loopback;
    case ARPHRD_INFINIBAND:
        return Medium::infiniband;
    case ARPHRD_ETHER:
        if (type_of(link) == "bridge") {
            return Medium::private_bridge;
        }
        return is_one_of(type_of(link), {"tun", "vxlan", "geneve", "gretap", "ip6gretap", "dummy"})
                   ? Medium::tunnel
                   : Medium::ethernet;
    default:
        return Medium::tunnel;
    }
}

LinkState state_of(rtnl_link* link)
{
    const unsigned flags = rtnl_link_get_flags(link);
    return (flags & IFF_UP) == 0         ? LinkState::down
           : (flags & IFF_LOWER_UP) == 0 ? LinkState::unplugged
                                         : LinkState::up;
}

ByIndex read_links()
{
    const KernelTable<rtnl_link> links("interfaces", [](nl_sock* socket, nl_cache** cache) {
        return rtnl_link_alloc_cache(socket, AF_UNSPEC, cache);
    });
    ByIndex interfaces;
    std::set<int> routing_domains; // VRFs: unlike a bond's members, theirs keep their own addresses
    for (rtnl_link* link : links) {
        const int index = rtnl_link_get_ifindex(link);
        interfaces[index] = {.name = rtnl_link_get_name(link),
                             .index = static_cast<std::uint32_t>(index),
                             .medium = medium_of(link),
                             .state = state_of(link),
                             .mtu = rtnl_link_get_mtu(link)};
        if (type_of(link) == "vrf") {
            routing_domains.insert(index);
        }
    }
    for (rtnl_link* link : links) {
        const auto master = interfaces.find(rtnl_link_get_master(link));
        if (master == interfaces.end() || routing_domains.contains(master->first)) {
            continue;
        }
        Interface& port = interfaces[rtnl_link_get_ifindex(link)];
        port.state = LinkState::enslaved;
        if (master->second.medium == Medium::private_bridge &&
            !is_one_of(type_of(link), {"veth", "tun", "dummy"})) {
            master->second.medium = port.medium;
        }
    }
    return interfaces;
}

void read_addresses(ByIndex& interfaces)
{
    for (rtnl_addr* entry : KernelTable<rtnl_addr>("addresses", rtnl_addr_alloc_cache)) {
        const auto owner = interfaces.find(rtnl_addr_get_ifindex(entry));
        IpAddress address = address_from(rtnl_addr_get_local(entry));
        address.prefix = rtnl_addr_get_prefixlen(entry);

        // A tentative address cannot be bound. But on a link with no carrier all addresses stay tentative,
        // and they still show which network the interface was meant for.
        const unsigned flags = rtnl_addr_get_flags(entry);
        if (owner != interfaces.end() && address && (flags & IFA_F_DADFAILED) == 0 &&
            ((flags & IFA_F_TENTATIVE) == 0 || owner->second.state != LinkState::up)) {
            owner->second.addresses.push_back(address);
        }
    }
    for (auto& [index, interface] : interfaces) {
        std::ranges::stable_sort(interface.addresses, {}, [](const IpAddress& address) {
            return std::pair(address.is_link_local(), address.size);
        });
    }
}

void mark_management(ByIndex& interfaces, std::span<const IpAddress> launcher)
{
    const KernelTable<rtnl_route> routes("routes", [](nl_sock* socket, nl_cache** cache) {
        return rtnl_route_alloc_cache(socket, AF_UNSPEC, 0, cache);
    });
    const auto mark = [&](rtnl_route* route) {
        for (int hop = 0; hop < rtnl_route_get_nnexthops(route); ++hop) {
            const auto found = interfaces.find(rtnl_route_nh_get_ifindex(rtnl_route_nexthop_n(route, hop)));
            if (found != interfaces.end() && found->second.medium != Medium::loopback) {
                Interface& interface = found->second;
                interface.management = true;
                interface.medium =
                    interface.medium == Medium::private_bridge ? Medium::ethernet : interface.medium;
            }
        }
    };

    // For each family, the default route with the lowest metric; for each address, the closest route.
    std::map<IpAddress, std::pair<std::pair<int, std::int64_t>, rtnl_route*>> best;
    for (rtnl_route* route : routes) {
        const IpAddress destination = address_from(rtnl_route_get_dst(route));
        const bool main =
            rtnl_route_get_table(route) == RT_TABLE_MAIN && rtnl_route_get_type(route) == RTN_UNICAST;
        const auto consider = [&](const IpAddress& target) {
            const std::pair<int, std::int64_t> closeness(destination.prefix,
                                                         -std::int64_t{rtnl_route_get_priority(route)});
            if (!best.contains(target) || closeness > best[target].first) {
                best[target] = {closeness, route};
            }
        };
        if (main && destination && destination.prefix == 0) {
            consider(destination);
        }
        for (const IpAddress& address : launcher) {
            if ((main || rtnl_route_get_type(route) == RTN_LOCAL) && destination.contains(address)) {
                consider(address);
            }
        }
    }
    for (const auto& [target, found] : best) {
        mark(found.second);
    }
}

} // namespace

std::vector<Interface> read_netdevs(std::span<const IpAddress> launcher)
{
    ByIndex by_index = read_links();
    read_addresses(by_index);
    mark_management(by_index, launcher);

    std::vector<Interface> interfaces;
    for (auto& [index, interface] : by_index) {
        interfaces.push_back(std::move(interface));
    }
    return interfaces;
}

std::uint32_t query_route(const IpAddress& source, const IpAddress& peer)
{
    const std::unique_ptr<nl_sock, decltype(&nl_socket_free)> socket(nl_socket_alloc(), nl_socket_free);
    const std::unique_ptr<nl_msg, decltype(&nlmsg_free)> request(nlmsg_alloc_simple(RTM_GETROUTE, 0),
                                                                 nlmsg_free);
    rtmsg header = {};
    header.rtm_family = peer.size == 4 ? AF_INET : AF_INET6;
    header.rtm_dst_len = header.rtm_src_len = peer.size * 8;
    if (!socket || !request || nl_connect(socket.get(), NETLINK_ROUTE) < 0 ||
        nlmsg_append(request.get(), &header, sizeof header, NLMSG_ALIGNTO) < 0 ||
        nla_put(request.get(), RTA_DST, peer.size, peer.bytes.data()) < 0 ||
        nla_put(request.get(), RTA_SRC, source.size, source.bytes.data()) < 0 ||
        nl_send_auto(socket.get(), request.get()) < 0) {
        return 0;
    }
    std::uint32_t index = 0;
    const auto read_answer = [](nl_msg* answer, void* result) -> int {
        if (nlattr* interface = nlmsg_find_attr(nlmsg_hdr(answer), sizeof(rtmsg), RTA_OIF)) {
            *static_cast<std::uint32_t*>(result) = nla_get_u32(interface);
        }
        return NL_STOP;
    };
    nl_socket_modify_cb(socket.get(), NL_CB_VALID, NL_CB_CUSTOM, read_answer, &index);
    nl_recvmsgs_default(socket.get());
    return index;
}

plan::NeighbourState query_neighbour_table(std::uint32_t interface_index, const IpAddress& peer)
{
    for (rtnl_neigh* entry : KernelTable<rtnl_neigh>("neighbours", rtnl_neigh_alloc_cache)) {
        const IpAddress address = address_from(rtnl_neigh_get_dst(entry));
        if (rtnl_neigh_get_ifindex(entry) == static_cast<int>(interface_index) && address.size == peer.size &&
            address.bytes == peer.bytes) {
            // The other states rest on an old reply, so they prove nothing.
            const int state = rtnl_neigh_get_state(entry);
            return state == NUD_REACHABLE                           ? plan::NeighbourState::answers
                   : state == NUD_INCOMPLETE || state == NUD_FAILED ? plan::NeighbourState::silent
                                                                    : plan::NeighbourState::unknown;
        }
    }
    return plan::NeighbourState::unknown;
}

} // namespace moor::survey
