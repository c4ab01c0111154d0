#include "link/ofi/tcp_connections.hpp"

#include "os/tcp_socket.hpp"

#include <utility>

namespace moor::link::ofi {
namespace {

// A rank with thousands of sockets spends at most one part in this many of its time on listing them.
constexpr int listing_share = 20;

} // namespace

TcpConnections::Place TcpConnections::place_of(const Address& address)
{
    return {IpAddress::from_socket(address), port_in(address)};
}

void TcpConnections::refresh()
{
    const Instant began = Clock::now();
    if (began < fresh_until_) {
        return;
    }
    made_.clear();
    accepted_.clear();
    for (os::TcpSocket& socket : os::list_tcp_sockets()) {
        if (!socket.remote.empty()) {
            auto& sockets = place_of(socket.local) == own_ ? accepted_ : made_;
            const Place remote = place_of(socket.remote);
            sockets.emplace(remote, std::move(socket));
        }
    }
    fresh_until_ = began + (Clock::now() - began) * listing_share;
}

const os::TcpSocket* TcpConnections::find(const std::multimap<Place, os::TcpSocket>& sockets,
                                          const Place& remote)
{
    const auto listed = [&] {
        const auto found = sockets.find(remote);
        return found != sockets.end() && found->second.is_open() ? &found->second : nullptr;
    };
    if (listed() == nullptr) {
        refresh();
    }
    return listed();
}

const os::TcpSocket* TcpConnections::find_accepted(const Address& peer, ConnectionId peers_id)
{
    return peers_id != 0 ? find(accepted_, {IpAddress::from_socket(peer), peers_id}) : nullptr;
}

ConnectionId TcpConnections::id_of(const Address& peer)
{
    const os::TcpSocket* socket = find(made_, place_of(peer));
    return socket != nullptr ? port_in(socket->local) : 0;
}

std::optional<os::TcpCounts> TcpConnections::counts(const Address& peer, ConnectionId peers_id)
{
    const os::TcpSocket* socket = find_accepted(peer, peers_id);
    socket = socket != nullptr ? socket : find(made_, place_of(peer));
    return socket != nullptr ? std::optional(socket->counts()) : std::nullopt;
}

// If the peer has lost its socket, nothing says which of those from its node was its connection. But that one
// gets no acks, and any other that gets none is worth no more.
void TcpConnections::reset(const Address& peer, ConnectionId peers_id)
{
    if (const os::TcpSocket* socket = find_accepted(peer, peers_id)) {
        socket->reset();
    }
    if (const os::TcpSocket* socket = find(made_, place_of(peer))) {
        socket->reset();
    } else if (peers_id == 0) {
        const IpAddress node = IpAddress::from_socket(peer);
        for (auto entry = accepted_.lower_bound({node, 0});
             entry != accepted_.end() && entry->first.first == node; ++entry) {
            if (entry->second.is_open() && os::is_retransmitting(entry->second.descriptor)) {
                entry->second.reset();
            }
        }
    }
}

void TcpConnections::stop_listening()
{
    for (const os::TcpSocket& socket : os::list_tcp_sockets()) {
        if (socket.remote.empty() && place_of(socket.local) == own_) {
            socket.stop_listening();
        }
    }
}

} // namespace moor::link::ofi
