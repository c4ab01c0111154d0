#include "channel/rate_check.hpp"

#include "channel/peer.hpp"
#include "channel/rail_set.hpp"

#include <algorithm>

namespace moor::channel {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_observations = 16;

constexpr Duration window_length = 1500ms;
constexpr int windows_to_prove = 2;

// The network must hold data at one tick in this many.
constexpr int held_share = 3;

// A port is idle below this part of its speed. That leaves room for an oversubscribed fabric.
constexpr double idle_share = 1.0 / 20;

// In a window, fewer bytes than this may be no more than probes and heartbeats.
constexpr std::uint64_t port_noise = 64 * KiB;

} // namespace

void RateCheck::PortRate::add(std::uint64_t bytes, Instant at)
{
    if (bytes == 0) {
        return;
    }
    if (first == 0) {
        first = bytes;
        first_at = at;
    }
    last = bytes;
    last_at = at;
}

std::optional<double> RateCheck::PortRate::rate() const
{
    if (last_at - first_at < window_length / 4 || last < first) {
        return std::nullopt;
    }
    return double(last - first) / seconds(last_at - first_at);
}

void RateCheck::observe(Peer& peer, Instant now)
{
    if (observations_.size() >= max_observations || !peer.stream.is_open() ||
        std::ranges::count(observations_, &peer, &Observation::peer) != 0) {
        return;
    }
    for (std::size_t rail = 0; rail < rails_.size(); rail++) {
        if (peer.stream.route().has(rail)) {
            observations_.push_back({&peer, peer.stream.generation(), std::uint8_t(rail), {now}});
        }
    }
}

std::vector<RateCheck::SlowPath> RateCheck::tick(Instant now)
{
    std::vector<SlowPath> slow;
    observations_.remove_if([&](Observation& observation) {
        const ReliableStream::PeerState& stream = observation.peer->stream;
        if (stream.is_suspended() || stream.generation() != observation.generation) {
            return true;
        }
        sample(observation, now);
        if (now - observation.window.began < window_length) {
            return false;
        }
        const std::optional<double> rate = slow_rate(observation, now);
        if (rate && ++observation.slow_windows < windows_to_prove) {
            observation.window = {now};
            return false;
        }
        if (rate) {
            slow.push_back({observation.peer,
                            {PathFault::Cause::slow, observation.rail, describe(observation, *rate)},
                            *rate});
        }
        return true;
    });
    return slow;
}

void RateCheck::sample(Observation& observation, Instant now)
{
    Peer& peer = *observation.peer;
    Window& window = observation.window;
    const std::size_t rail = observation.rail;
    const RailTraffic peers = peer.path().traffic_on(rail);
    bool is_held = peer.transfers.has_marked_read && peer.transfers.marked_rail == rail;
    bool needs_id = false;
    if (rails_[rail]->has_tcp_connections()) {
        const auto before =
            std::exchange(observation.counts, rails_[rail]->connection_counts(peer.id, peers.connection));
        const auto& counts = observation.counts;
        is_held = before && counts && counts->bytes_acked < before->bytes_written &&
                  counts->window_limited == before->window_limited;
        window.first_counts = window.first_counts ? window.first_counts : counts;
        needs_id = !counts && window.samples == 0;
    }
    window.first_progress = window.samples++ == 0 ? peer.stall.progress() : window.first_progress;
    if (is_held && window.held++ == 0) { // only then, since some NICs' counters are slow to read
        window.own.add(rails_.routes()->port_bytes(rail), now);
    }
    learn_speed(rail, now);
    if (peer.path().signals.heard_at() >= window.began) {
        window.peers.add(peers.port_bytes, peer.path().signals.heard_at());
    }
    if (window.held != 0 || observation.slow_windows != 0 || needs_id) {
        signaller_.ask(peer, now);
    }
}

// A port whose speed is unknown is expected to reach the best rate that it has had.
void RateCheck::learn_speed(std::size_t rail, Instant now)
{
    PortRate& lately = lately_[rail];
    if (rails_.routes()->rails()[rail].speed == 0 && now - lately.last_at >= window_length) {
        lately.add(rails_.routes()->port_bytes(rail), now);
        best_rates_[rail] = std::max(best_rates_[rail], lately.rate().value_or(0));
        lately = {now, now, lately.last, lately.last};
    }
}

// The rate of the busier port, if the path has been slow in the window that ends now. A path on which
// nothing at all has moved is left to the StallCheck.
std::optional<double> RateCheck::slow_rate(Observation& observation, Instant now)
{
    Window& window = observation.window;
    if (window.held * held_share < window.samples) {
        return std::nullopt;
    }
    window.own.add(rails_.routes()->port_bytes(observation.rail), now);
    const std::optional<double> own = window.own.rate();
    const std::optional<double> peers = window.peers.rate();
    const double expected =
        std::max(rails_.routes()->rails()[observation.rail].speed, best_rates_[observation.rail]);
    const bool has_moved = observation.counts && window.first_counts
                               ? observation.counts->bytes_acked != window.first_counts->bytes_acked
                               : observation.peer->stall.progress() != window.first_progress ||
                                     window.own.last - window.own.first >= port_noise;
    if (!own || !peers || !has_moved || std::max(*own, *peers) >= expected * idle_share) {
        return std::nullopt;
    }
    return std::max(*own, *peers);
}

std::string RateCheck::describe(const Observation& observation, double rate)
{
    std::string text = fmt::format("it carries {:.{}f} MB/s", rate / 1e6, rate < 1e6 ? 2 : 1);
    const auto& first = observation.window.first_counts;
    const auto& last = observation.counts;
    if (first && last && last->segments_sent > first->segments_sent &&
        last->segments_resent > first->segments_resent) {
        const double share = double(last->segments_resent - first->segments_resent) /
                             (last->segments_sent - first->segments_sent);
        text += share >= 0.01 ? fmt::format(", and {:.0f}% of its packets are resent", 100 * share) : "";
    }
    return text;
}

} // namespace moor::channel
