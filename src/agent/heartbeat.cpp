#include "agent/heartbeat.hpp"

#include <sys/socket.h>

namespace moor::agent {
namespace {

using rpc::PathState;

// A partner may open its socket a moment later, and a fault goes unseen until the first echo.
constexpr auto quick_interval = std::chrono::milliseconds(20);
constexpr int quick_ticks = 25;

// So that a flood cannot keep the agent from its other work.
constexpr int most_reads = 64;

struct Datagram {
    std::uint64_t token = 0;
    std::uint32_t thread = 0; // the sender's own number for the path
    std::uint32_t is_echo = 0;
};

const sockaddr* as_target(const plan::FabricAddress& address)
{
    return reinterpret_cast<const sockaddr*>(address.data());
}

} // namespace

Heartbeat::Heartbeat(os::EventLoop& loop, std::uint64_t token, std::uint16_t port,
                     std::function<void()> changed)
    : loop_(loop), token_(token), port_(port), changed_(std::move(changed))
{
}

void Heartbeat::add(const rpc::MonitorRail& watch)
{
    std::vector<Post*> posts; // by lane
    for (const plan::Nic& lane : watch.nics) {
        const auto shared = std::ranges::find_if(posts_, [&](const Post& known) { // with another rail
            return known.lane.address == lane.address && known.lane.index == lane.index;
        });
        posts.push_back(shared != posts_.end() ? &*shared : &posts_.emplace_back(Post{lane}));
    }

    std::map<std::uint32_t, Thread> earlier;
    for (auto entry = threads_.begin(); entry != threads_.end();) {
        const auto next = std::next(entry);
        if (entry->second.beat.rail == watch.rail) {
            earlier.insert(threads_.extract(entry));
        }
        entry = next;
    }
    for (const rpc::HeartbeatPeer& partner : watch.peers) {
        Post* post = posts.at(partner.path.from_nic);
        Thread thread = {
            {watch.rail, partner.path}, post, partner.address.socket(partner.port, post->lane.index)};
        for (const auto& [number, former] : earlier) {
            if (former.beat.path == partner.path) {
                thread.beat = former.beat;
            }
        }
        if (post->lane.address && partner.address) {
            threads_.emplace(next_number_++, std::move(thread));
        }
    }
    if (!earlier.empty()) {
        changed_();
    }
    if (!threads_.empty()) {
        quick_ticks_left_ = quick_ticks;
        tick();
    }
}

std::vector<rpc::PathStatus> Heartbeat::beats() const
{
    std::vector<rpc::PathStatus> beats;
    beats.reserve(threads_.size());
    for (const auto& [number, thread] : threads_) {
        beats.push_back(thread.beat);
    }
    return beats;
}

void Heartbeat::tick()
{
    const auto is_blind = [](const auto& entry) {
        return entry.second.beat.state == PathState::never_answered;
    };
    quick_ticks_left_ = std::ranges::any_of(threads_, is_blind) ? std::max(quick_ticks_left_ - 1, 0) : 0;
    timer_ =
        loop_.after(quick_ticks_left_ > 0 ? quick_interval : rpc::heartbeat_interval, [this] { tick(); });

    for (Post& post : posts_) {
        open(post);
    }
    bool has_changed = false;
    for (auto& [number, thread] : threads_) {
        if (thread.beat.state == PathState::alive && quick_ticks_left_ == 0 &&
            thread.unanswered++ == rpc::missed_heartbeat_limit) {
            thread.beat.state = PathState::silent;
            has_changed = true;
        }
        const Datagram beat = {token_, number};
        sendto(thread.post->socket.get(), &beat, sizeof beat, 0, as_target(thread.target),
               thread.target.size());
    }
    if (has_changed) {
        changed_();
    }
}

// The prober of a UDP provider may still hold the port, so this is tried at every tick.
void Heartbeat::open(Post& post)
{
    if (post.socket || !post.lane.address) {
        return;
    }
    const plan::FabricAddress own = post.lane.address.socket(port_, post.lane.index);
    os::Descriptor opened(socket(as_target(own)->sa_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (opened && bind(opened.get(), as_target(own), own.size()) == 0) {
        post.socket = std::move(opened);
        post.watch = loop_.watch(post.socket.get(), [this, &post] { read(post); });
    }
}

void Heartbeat::read(const Post& post)
{
    bool has_changed = false;
    for (int count = 0; count < most_reads; count++) {
        Datagram datagram;
        sockaddr_storage storage = {};
        auto* sender = reinterpret_cast<sockaddr*>(&storage);
        socklen_t length = sizeof storage;
        const ssize_t size =
            recvfrom(post.socket.get(), &datagram, sizeof datagram, MSG_TRUNC, sender, &length);
        if (size < 0) {
            break;
        }
        if (size != sizeof datagram || datagram.token != token_) {
            continue;
        }
        if (std::exchange(datagram.is_echo, 1) == 0) {
            sendto(post.socket.get(), &datagram, sizeof datagram, 0, sender, length);
        } else if (const auto found = threads_.find(datagram.thread); found != threads_.end()) {
            Thread& thread = found->second;
            thread.unanswered = 0;
            has_changed =
                std::exchange(thread.beat.state, PathState::alive) != PathState::alive || has_changed;
        }
    }
    if (has_changed) {
        changed_();
    }
}

} // namespace moor::agent
