#include "os/socket.hpp"

#include "os/kernel_file.hpp"
#include "rpc/step_config.hpp"
#include "util/error.hpp"

#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <climits>
#include <cstddef>
#include <functional>
#include <memory>

namespace moor::os {
namespace {

struct AbstractAddress {
    sockaddr_un address = {AF_UNIX, {}};
    socklen_t size;

    explicit AbstractAddress(std::string_view name)
        : size(offsetof(sockaddr_un, sun_path) + 1 +
               name.copy(address.sun_path + 1, sizeof address.sun_path - 1))
    {
    }

    const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }
};

Descriptor open_socket(int family, int flags = 0)
{
    Descriptor opened(socket(family, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
    if (!opened && errno != EAFNOSUPPORT) {
        fail_system("cannot open a socket (see ulimit -n)");
    }
    return opened;
}

void set_option(const Descriptor& socket, int level, int name, int value)
{
    setsockopt(socket.get(), level, name, &value, sizeof value);
}

template <class Value>
Value get_option(const Descriptor& socket, int name, Value fallback)
{
    socklen_t size = sizeof fallback;
    getsockopt(socket.get(), SOL_SOCKET, name, &fallback, &size);
    return fallback;
}

ucred credentials_of(const Descriptor& socket)
{
    return get_option(socket, SO_PEERCRED, ucred{0, static_cast<uid_t>(-1), static_cast<gid_t>(-1)});
}

const sockaddr* as_socket_address(const plan::FabricAddress& address)
{
    return reinterpret_cast<const sockaddr*>(address.data());
}

std::vector<IpAddress> addresses_where(unsigned flag)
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

Descriptor listen_at(Descriptor listener, const plan::FabricAddress& address)
{
    if (bind(listener.get(), as_socket_address(address), address.size()) != 0 ||
        listen(listener.get(), INT_MAX) != 0) {
        return {};
    }
    return listener;
}

} // namespace

Descriptor try_lock_name(std::string_view name)
{
    Descriptor claim = open_socket(AF_UNIX);
    const AbstractAddress address(name);
    if (bind(claim.get(), address.get(), address.size) == 0) {
        return claim;
    }
    if (errno != EADDRINUSE) {
        fail_system("cannot create the socket @{}", name);
    }
    return {};
}

void start_listening(const Descriptor& socket)
{
    if (fcntl(socket.get(), F_SETFL, O_NONBLOCK) != 0 || listen(socket.get(), INT_MAX) != 0) {
        fail_system("cannot listen on a socket");
    }
}

Descriptor listen_abstract(std::string_view name)
{
    Descriptor listener = try_lock_name(name);
    if (!listener) {
        fail("the socket @{} is taken", name);
    }
    start_listening(listener);
    return listener;
}

Descriptor connect_abstract(std::string_view name)
{
    Descriptor connection = open_socket(AF_UNIX);
    const AbstractAddress address(name);
    while (connect(connection.get(), address.get(), address.size) != 0) {
        if (errno != EINTR) {
            return {};
        }
    }
    if (!peer_is_own_user(connection)) {
        fail("the socket @{} belongs to user {}, and this process to user {}\n"
             "  try: run the program as the user who started the job",
             name, credentials_of(connection).uid, geteuid());
    }
    return connection;
}

std::pair<Descriptor, Descriptor> socket_pair()
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        fail_system("cannot open a pair of sockets (see ulimit -n)");
    }
    return {Descriptor(ends[0]), Descriptor(ends[1])};
}

bool is_unix_socket(const Descriptor& socket)
{
    return get_option(socket, SO_DOMAIN, 0) == AF_UNIX;
}

bool peer_is_own_user(const Descriptor& local_socket)
{
    return credentials_of(local_socket).uid == geteuid();
}

pid_t peer_pid(const Descriptor& local_socket)
{
    return credentials_of(local_socket).pid;
}

Descriptor listen_on_port(std::uint16_t port)
{
    IpAddress anywhere = {sizeof(in6_addr)};
    Descriptor listener = open_socket(AF_INET6, SOCK_NONBLOCK);
    if (listener) {
        set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    } else {
        anywhere.size = sizeof(in_addr);
        listener = open_socket(AF_INET, SOCK_NONBLOCK);
    }
    set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    return listen_at(std::move(listener), anywhere.socket(port));
}

Descriptor listen_on_loopback()
{
    return listen_at(open_socket(AF_INET, SOCK_NONBLOCK), IpAddress::parse("127.0.0.1")->socket(0));
}

std::uint16_t port_of(const Descriptor& socket)
{
    sockaddr_in6 address = {}; // a sockaddr_in has its port in the same place
    socklen_t size = sizeof address;
    getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
    return ntohs(address.sin6_port);
}

ConnectAttempt begin_connecting(const plan::FabricAddress& target, const plan::FabricAddress& source)
{
    Descriptor socket = open_socket(as_socket_address(target)->sa_family, SOCK_NONBLOCK);
    if (!socket) {
        return {{}, EAFNOSUPPORT};
    }
    const bool bound = source.empty() || bind(socket.get(), as_socket_address(source), source.size()) == 0;
    if (!bound ||
        (connect(socket.get(), as_socket_address(target), target.size()) != 0 && errno != EINPROGRESS)) {
        return {{}, errno};
    }
    return {std::move(socket)};
}

int connection_error(const Descriptor& socket)
{
    return get_option(socket, SO_ERROR, 0);
}

TcpProbe::TcpProbe(plan::FabricAddress target, plan::FabricAddress source)
    : target_(std::move(target)), source_(std::move(source))
{
    knock();
}

void TcpProbe::knock()
{
    attempt_ = begin_connecting(target_, source_);
    knocked_at_ = Clock::now();
}

TcpProbe::Answer TcpProbe::poll_answer()
{
    Answer answer = Answer::none;
    pollfd settled = {attempt_.socket.get(), POLLOUT, 0};
    if (attempt_.error != 0 || (attempt_.socket && poll(&settled, 1, 0) > 0)) {
        const int error = attempt_.error != 0 ? attempt_.error : connection_error(attempt_.socket);
        answer = error == 0 ? Answer::accepted : error == ECONNREFUSED ? Answer::refused : Answer::none;
        attempt_ = {};
    }
    if (Clock::now() - knocked_at_ >= std::chrono::milliseconds(500)) {
        knock();
    }
    return answer;
}

void set_control_options(const Descriptor& socket)
{
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);

    // The kernel answers these for a stopped process. Five minutes is also Slurm's patience with a node.
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 120);
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 20);
    set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 9);
}

void set_ack_timeout(int socket, Duration limit)
{
    const unsigned milliseconds = std::min<std::int64_t>(limit / std::chrono::milliseconds(1), INT32_MAX);
    setsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof milliseconds);
}

bool is_retransmitting(int socket)
{
    tcp_info state = {};
    socklen_t size = sizeof state;
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &state, &size);
    return state.tcpi_retransmits > 0 || state.tcpi_probes > 1;
}

std::vector<IpAddress> own_addresses()
{
    std::vector<IpAddress> addresses = addresses_where(IFF_UP);
    std::erase_if(addresses, [](const IpAddress& one) { return one.is_loopback() || one.is_link_local(); });
    return addresses;
}

void drop_own_addresses(std::vector<IpAddress>& addresses)
{
    for (const IpAddress& own : own_addresses()) {
        std::erase(addresses, own);
    }
}

bool is_address_up(const IpAddress& address)
{
    const std::vector<IpAddress> live = addresses_where(IFF_RUNNING);
    return std::any_of(live.begin(), live.end(),
                       [&](const IpAddress& one) { return one.host() == address.host(); });
}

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
        return rpc::random_number(); // with no /proc, other jobs count as being on other nodes
    }
    return std::hash<std::string>()(
        fmt::format("{} {} {} {}", boot_id, network.st_ino, geteuid(), node_name));
}

} // namespace moor::os
