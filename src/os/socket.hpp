// The control plane's sockets. Those within a node have abstract names, which vanish with their holder.
#pragma once

#include "os/descriptor.hpp"
#include "util/clock.hpp"
#include "util/ip_address.hpp"

#include <sys/types.h>

#include <string_view>
#include <utility>

namespace moor::os {

// A lock for the whole node: none if someone holds that name already. It may be listened on.
Descriptor try_lock_name(std::string_view name);
void start_listening(const Descriptor& socket);

// For a name that nobody else can have thought of.
Descriptor listen_abstract(std::string_view name);

// None if nobody listens there. Throws an Error if another user does.
Descriptor connect_abstract(std::string_view name);

std::pair<Descriptor, Descriptor> socket_pair();

bool is_unix_socket(const Descriptor& socket);
bool peer_is_own_user(const Descriptor& local_socket);
pid_t peer_pid(const Descriptor& local_socket);

// On every address of the node, or none if the port is taken. Port 0 lets the kernel choose.
Descriptor listen_on_port(std::uint16_t port);
Descriptor listen_on_loopback(); // at 127.0.0.1, or none if that is down
std::uint16_t port_of(const Descriptor& socket);

// Begins a TCP connection, from the address `source` if there is one. Throws an Error for no other reason
// than lack of a socket: the outcome is `error`, or else comes from connection_error once it is writable.
struct ConnectAttempt {
    Descriptor socket;
    int error = 0;
};
ConnectAttempt begin_connecting(const plan::FabricAddress& target, const plan::FabricAddress& source = {});
int connection_error(const Descriptor& socket);

// Asks another node's kernel whether a path carries anything, by beginning TCP connections to it. The kernel
// answers for a process that is busy, stopped or short of CPU time.
class TcpProbe {
public:
    enum class Answer { none, accepted, refused };

    TcpProbe(plan::FabricAddress target, plan::FabricAddress source);

    // Gives each answer once. It knocks afresh twice a second, where TCP itself would wait ever longer.
    Answer poll_answer();

private:
    void knock();

    plan::FabricAddress target_;
    plan::FabricAddress source_;
    ConnectAttempt attempt_;
    Instant knocked_at_;
};

// No delay for small messages, and an end to the connection if the other node vanishes.
void set_control_options(const Descriptor& socket);

// Ends a TCP connection whose other end acknowledges nothing for that long. Zero restores TCP's own patience.
void set_ack_timeout(int socket, Duration limit);

// Whether TCP is repeating something that the other node's kernel has not acknowledged.
bool is_retransmitting(int socket);

// The addresses by which other nodes might reach this one.
std::vector<IpAddress> own_addresses();

// From another node's. An address that this node has too, such as docker0's, does not lead there.
void drop_own_addresses(std::vector<IpAddress>& addresses);

// Whether an interface that is up and has a carrier has that address.
bool is_address_up(const IpAddress& address);

std::string own_host_name();

// The number by which every job knows this node. It is the same for processes of one user that see the same
// abstract sockets, and that give their node this name.
std::uint64_t host_id_of(std::string_view node_name);

} // namespace moor::os
