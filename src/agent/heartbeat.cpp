#include "agent/heartbeat.hpp"

#include <sys/socket.h>

namespace moor::agent {
namespace {

using rpc::PathState;

// Heartbeats are sent faster at first, until every path has answered. A peer may open its socket a moment
// later, and a fault cannot be detected before the path's first echo.
constexpr auto quick_interval = std::chrono::milliseconds(20);
constexpr int quick_ticks = 25;

// Keeps a flood of datagrams from starving the agent's other work.
constexpr int max_reads_per_event = 64;

struct Datagram {
    std::uint64_t token = 0;
    std::uint32_t path_id = 0; // chosen by the sender
    std::uint32_t is_reply = 0;
};

const sockaddr* as_sockaddr(const plan::FabricAddress& address)
{
    return reinterpret_cast<const sockaddr*>(address.data());
}

} // namespace

Heartbeat::Heartbeat(os::EventLoop& loop, std::uint64_t token, std::uint16_t port,
                     std::function<void()> on_change)
    : loop_(loop), token_(token), port_(port), on_change_(std::move(on_change))
{
}

void Heartbeat::add(const rpc::MonitorRail& request)
{
    std::vector<NicSocket*> sources; // by NIC index
    for (const plan::Nic& nic : request.nics) {
        // Rails that use the same NIC share its socket.
        const auto shared = std::ranges::find_if(sockets_, [&](const NicSocket& known) {
            return known.nic.address == nic.address && known.nic.index == nic.index;
        });
        sources.push_back(shared != sockets_.end() ? &*shared : &sockets_.emplace_back(NicSocket{nic}));
    }

    std::map<std::uint32_t, MonitoredPath> previous;
    for (auto entry = paths_.begin(); entry != paths_.end();) {
        const auto next = std::next(entry);
        if (entry->second.status.rail == request.rail) {
            previous.insert(paths_.extract(entry));
        }
        entry = next;
    }
    for (const rpc::HeartbeatPeer& peer : request.peers) {
        NicSocket* source = sources.at(peer.path.from_nic);
        MonitoredPath path = {
            {request.rail, peer.path}, source, peer.address.socket(peer.port, source->nic.index)};
        for (const auto& [id, old_path] : previous) {
            if (old_path.status.path == peer.path) {
                path.status = old_path.status;
            }
        }
        if (source->nic.address && peer.address) {
            paths_.emplace(next_path_id_++, std::move(path));
        }
    }
    if (!previous.empty()) {
        on_change_();
    }
    if (!paths_.empty()) {
        quick_ticks_left_ = quick_ticks;
        tick();
    }
}

std::vector<rpc::PathStatus> Heartbeat::statuses() const
{
    std::vector<rpc::PathStatus> statuses;
    statuses.reserve(paths_.size());
    for (const auto& [id, path] : paths_) {
        statuses.push_back(path.status);
    }
    return statuses;
}

void Heartbeat::tick()
{
    const auto is_unanswered = [](const auto& entry) {
        return entry.second.status.state == PathState::never_answered;
    };
    quick_ticks_left_ = std::ranges::any_of(paths_, is_unanswered) ? std::max(quick_ticks_left_ - 1, 0) : 0;
    timer_ =
        loop_.after(quick_ticks_left_ > 0 ? quick_interval : rpc::heartbeat_interval, [this] { tick(); });

    for (NicSocket& source : sockets_) {
        open(source);
    }
    bool has_changed = false;
    for (auto& [id, path] : paths_) {
        if (path.status.state == PathState::alive && quick_ticks_left_ == 0 &&
            path.unanswered++ == rpc::missed_heartbeat_limit) {
            path.status.state = PathState::silent;
            has_changed = true;
        }
        const Datagram datagram = {token_, id};
        sendto(path.source->socket.get(), &datagram, sizeof datagram, 0, as_sockaddr(path.target),
               path.target.size());
    }
    if (has_changed) {
        on_change_();
    }
}

// Binding is retried at every tick, because the prober of a UDP provider may still hold the port.
void Heartbeat::open(NicSocket& source)
{
    if (source.socket || !source.nic.address) {
        return;
    }
    const plan::FabricAddress own = source.nic.address.socket(port_, source.nic.index);
    os::Descriptor opened(socket(as_sockaddr(own)->sa_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (opened && bind(opened.get(), as_sockaddr(own), own.size()) == 0) {
        source.socket = std::move(opened);
        source.watch = loop_.watch(source.socket.get(), [this, &source] { read(source); });
    }
}

void Heartbeat::read(const NicSocket& source)
{
    bool has_changed = false;
    for (int count = 0; count < max_reads_per_event; count++) {
        Datagram datagram;
        sockaddr_storage storage = {};
        auto* sender = reinterpret_cast<sockaddr*>(&storage);
        socklen_t length = sizeof storage;
        const ssize_t size =
            recvfrom(source.socket.get(), &datagram, sizeof datagram, MSG_TRUNC, sender, &length);
        if (size < 0) {
            break;
        }
        if (size != sizeof datagram || datagram.token != token_) {
            continue;
        }
        if (std::exchange(datagram.is_reply, 1) == 0) {
            sendto(source.socket.get(), &datagram, sizeof datagram, 0, sender, length);
        } else if (const auto found = paths_.find(datagram.path_id); found != paths_.end()) {
            MonitoredPath& path = found->second;
            path.unanswered = 0;
            has_changed =
                std::exchange(path.status.state, PathState::alive) != PathState::alive || has_changed;
        }
    }
    if (has_changed) {
        on_change_();
    }
}

} // namespace moor::agent
