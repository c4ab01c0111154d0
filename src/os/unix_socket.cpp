#include "os/unix_socket.hpp"

#include "util/error.hpp"

#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <cstddef>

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

Descriptor open_datagram_socket()
{
    return Descriptor(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
}

ucred peer_credentials(int socket)
{
    return get_socket_option(socket, SO_PEERCRED, ucred{0, static_cast<uid_t>(-1), static_cast<gid_t>(-1)});
}

} // namespace

Descriptor try_lock_name(std::string_view name)
{
    Descriptor lock = open_stream_socket(AF_UNIX);
    const AbstractAddress address(name);
    if (bind(lock.get(), address.get(), address.size) == 0) {
        return lock;
    }
    if (errno != EADDRINUSE) {
        fail_system("cannot create the socket @{}", name);
    }
    return {};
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
    Descriptor connection = open_stream_socket(AF_UNIX);
    const AbstractAddress address(name);
    while (connect(connection.get(), address.get(), address.size) != 0) {
        if (errno != EINTR) {
            return {};
        }
    }
    if (!peer_is_own_user(connection)) {
        fail("the socket @{} belongs to user {}, and this process to user {}\n"
             "  try: run the program as the user who started the job",
             name, peer_credentials(connection.get()).uid, geteuid());
    }
    return connection;
}

bool is_name_held_by_own_user(std::string_view name)
{
    const Descriptor connection = open_stream_socket(AF_UNIX, SOCK_NONBLOCK);
    const AbstractAddress address(name);
    constexpr int tries = 200; // the holder listens a moment after it has bound the name
    for (int count = 1; connect(connection.get(), address.get(), address.size) != 0; count++) {
        if (errno != ECONNREFUSED || count == tries) {
            return errno == EAGAIN; // thousands have asked before, and have filled its queue
        }
        usleep(1000);
    }
    return peer_is_own_user(connection);
}

Descriptor try_bind_datagrams(std::string_view name)
{
    Descriptor socket = open_datagram_socket();
    const AbstractAddress address(name);
    return socket && bind(socket.get(), address.get(), address.size) == 0 ? std::move(socket) : Descriptor();
}

// The socket is never closed, because other threads may send until the process has ended.
void send_empty_datagram(std::string_view name)
{
    static std::atomic<int> sender = -1;
    if (int none = -1; sender == none) {
        Descriptor opened = open_datagram_socket();
        if (sender.compare_exchange_strong(none, opened.get())) {
            opened.release();
        }
    }
    const AbstractAddress address(name);
    sendto(sender, nullptr, 0, MSG_DONTWAIT | MSG_NOSIGNAL, address.get(), address.size);
}

std::pair<Descriptor, Descriptor> socket_pair()
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        fail_system("cannot open a pair of sockets (see ulimit -n)");
    }
    return {Descriptor(ends[0]), Descriptor(ends[1])};
}

bool peer_is_own_user(const Descriptor& socket)
{
    return peer_credentials(socket.get()).uid == geteuid();
}

pid_t peer_pid(int socket)
{
    return peer_credentials(socket).pid;
}

} // namespace moor::os
