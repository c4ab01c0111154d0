// The connections of an endpoint whose provider uses the kernel's TCP.
//
// libfabric has no call that ends one connection. Nor does it accept a new one from a process that it still
// holds one to, however dead that is. So Moor finds the provider's sockets, and resets them itself.
//
// The end that made a connection knows it by the peer's address. The other end needs its *id*, which is the
// port from which it was made.
#pragma once

#include "link/link.hpp"
#include "os/tcp_connections.hpp"

#include <map>

namespace moor::link::ofi {

class TcpConnections {
public:
    explicit TcpConnections(const Address& own) : own_(place_of(own)) {}

    ConnectionId id_of(const Address& peer);
    std::optional<os::TcpCounts> counts(const Address& peer, ConnectionId peers_id);
    void reset(const Address& peer, ConnectionId peers_id);

    // Frees the endpoint's port, of which a child process may hold a copy. Call it before the close.
    void stop_listening();

private:
    using Place = std::pair<IpAddress, std::uint16_t>;

    static Place place_of(const Address& address);
    void refresh();
    const os::TcpSocket* find(const std::multimap<Place, os::TcpSocket>& sockets, const Place& remote);
    const os::TcpSocket* find_accepted(const Address& peer, ConnectionId peers_id);

    Place own_;
    std::multimap<Place, os::TcpSocket> made_; // both by the remote address
    std::multimap<Place, os::TcpSocket> accepted_;
    Instant fresh_until_ = {};
};

} // namespace moor::link::ofi
