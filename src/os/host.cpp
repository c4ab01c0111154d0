#include "os/host.hpp"

#include "os/kernel_file.hpp"
#include "os/random.hpp"
#include "util/error.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <functional>
#include <memory>

namespace moor::os {
namespace {

std::vector<IpAddress> addresses_of_interfaces_with(unsigned flag)
{
    ifaddrs* first = nullptr;
    if (getifaddrs(&first) != 0) {
        fail_system("cannot list this node's addresses");
    }
    const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
    std::vector<IpAddress> addresses;
    for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
        if (entry->ifa_addr == nullptr || (entry->ifa_flags & flag) == 0) {
            continue;
        }
        const auto size = entry->ifa_addr->sa_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
        const auto* bytes = reinterpret_cast<const std::byte*>(entry->ifa_addr);
        const auto address = IpAddress::from_socket({bytes, size});
        if (address) {
            addresses.push_back(address);
        }
    }
    return addresses;
}

} // namespace

std::string own_host_name()
{
    char name[HOST_NAME_MAX + 1] = {};
    gethostname(name, HOST_NAME_MAX);
    return name;
}

std::uint64_t host_id_of(std::string_view node_name)
{
    const std::string boot_id = read_kernel_file("/proc/sys/kernel/random/boot_id");
    struct stat network = {};
    if (boot_id.empty() || stat("/proc/self/ns/net", &network) != 0) {
        return random_number(); // without /proc, other jobs count as being on other nodes
    }
    return std::hash<std::string>()(
        fmt::format("{} {} {} {}", boot_id, network.st_ino, geteuid(), node_name));
}

std::vector<IpAddress> own_addresses()
{
    std::vector<IpAddress> addresses = addresses_of_interfaces_with(IFF_UP);
    std::erase_if(addresses, [](const IpAddress& one) { return one.is_loopback() || one.is_link_local(); });
    return addresses;
}

IpAddress address_of_host_name()
{
    addrinfo* first = nullptr;
    if (const int error = getaddrinfo(own_host_name().c_str(), nullptr, nullptr, &first)) {
        fail("cannot look up {}, at whose address the hub must listen: {}", own_host_name(),
             gai_strerror(error));
    }
    const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
    const addrinfo* best = first;
    for (const addrinfo* entry = first; entry != nullptr && best->ai_family != AF_INET;
         entry = entry->ai_next) {
        best = entry->ai_family == AF_INET ? entry : best;
    }
    return IpAddress::from_socket({reinterpret_cast<const std::byte*>(best->ai_addr), best->ai_addrlen});
}

void drop_own_addresses(std::vector<IpAddress>& addresses)
{
    for (const IpAddress& own : own_addresses()) {
        std::erase(addresses, own);
    }
}

bool is_address_up(const IpAddress& address)
{
    return std::ranges::any_of(addresses_of_interfaces_with(IFF_RUNNING),
                               [&](const IpAddress& one) { return one.host() == address.host(); });
}

} // namespace moor::os
