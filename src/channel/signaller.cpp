#include "channel/signaller.hpp"

#include "channel/peer.hpp"
#include "channel/peer_table.hpp"
#include "channel/rail_set.hpp"

#include <algorithm>
#include <utility>

namespace moor::channel {
namespace {

using namespace std::chrono_literals;

constexpr Duration min_query_interval = 40ms;
constexpr Duration max_query_interval = 2s;

// A running peer answers sooner. Thousands of nodes that all used a management network at once would overflow
// its neighbour tables.
constexpr Duration all_rails_delay = 250ms;

// The relay passes through the hub, which many ranks may be waiting for a stopped one to flood.
constexpr Duration min_relay_interval = 700ms;
constexpr Duration max_relay_interval = 8s;

// Keeps a flood of datagrams from holding up the program.
constexpr int max_signals_per_check = 1024;

} // namespace

std::vector<Peer*> Signaller::receive(Instant now)
{
    std::vector<Peer*> heard;
    for (int count = 0; count < max_signals_per_check; count++) {
        const std::optional<Encoded> bytes = rails_.routes()->receive_signal();
        if (!bytes) {
            break;
        }
        if (Peer* peer = take(*bytes, now)) {
            heard.push_back(peer);
        }
    }
    return heard;
}

// Returns the sender, unless the signal is not for this process, or brings nothing new.
Peer* Signaller::take(const Encoded& bytes, Instant now)
{
    Signal signal;
    try {
        signal = decode<Signal>(bytes);
    } catch (const Error&) { // anyone can send to the port
        return nullptr;
    }
    const std::optional<PeerId> sender = peers_.jobs().find_sender(signal.token, signal.source);
    if (!sender || signal.target_token != peers_.jobs().own_job().token || signal.target != rank_) {
        return nullptr;
    }
    Peer& peer = find_peer_(*sender);
    if (peer.is_local()) {
        return nullptr;
    }
    PeerState& state = peer.path().signals;
    const bool is_new = precedes(state.heard_.serial, signal.serial);
    if (signal.wants_answer && (is_new || signal.is_relayed)) {
        state.is_relay_due_ |= signal.is_relayed;
        mark_due(peer);
    }
    if (is_new || !signal.is_relayed) {
        state.needs_relay_ = signal.is_relayed;
    }
    if (!is_new) {
        return nullptr;
    }
    state.own_.answer = signal.query;
    state.heard_ = std::move(signal);
    state.heard_at_ = now;
    if (state.is_answered()) {
        state.ask_at_ = std::min(state.ask_at_, state.asked_at_ + min_query_interval);
    }
    return &peer;
}

void Signaller::mark_due(Peer& peer)
{
    if (!std::exchange(peer.path().signals.is_due_, true)) {
        due_.push_back(&peer);
    }
}

void Signaller::begin_query(Peer& peer, Instant now)
{
    PeerState& state = peer.path().signals;
    if (state.is_answered()) {
        state.asked_at_ = now;
        state.relay_at_ = now + min_relay_interval;
    }
    state.own_.query++;
    state.ask_at_ = now + min_query_interval;
    state.is_relay_due_ |= state.needs_relay_;
    mark_due(peer);
}

void Signaller::ask(Peer& peer, Instant now)
{
    PeerState& state = peer.path().signals;
    if (now < state.ask_at_) {
        return;
    }
    if (state.is_answered()) {
        begin_query(peer, now);
        return;
    }
    const Duration waited = now - std::max(state.asked_at_, state.heard_at_);
    state.ask_at_ = now + std::clamp(waited / 4, min_query_interval, max_query_interval);
    state.own_.is_on_all_rails |= waited >= all_rails_delay;
    if (now >= state.relay_at_) {
        state.relay_at_ = now + std::clamp(waited / 2, min_relay_interval, max_relay_interval);
        state.is_relay_due_ = true;
    }
    mark_due(peer);
}

void Signaller::tell(Peer& peer, Instant now)
{
    begin_query(peer, now);
}

void Signaller::flush()
{
    Routes& routes = *rails_.routes();
    std::array<std::optional<std::uint64_t>, max_rails> port_bytes;
    for (Peer* peer : std::exchange(due_, {})) {
        PeerState& state = peer->path().signals;
        Signal& signal = state.own_;
        signal.token = peers_.jobs().own_job().token;
        signal.source = rank_;
        signal.target_token = peers_.jobs().token_of(peer->id);
        signal.target = peers_.jobs().name_of(peer->id).rank;
        signal.serial++;
        signal.wants_answer = !state.is_answered();
        signal.traffic = {};
        for (std::size_t rail = 0; rail < rails_.size() && !peer->stream.is_suspended(); rail++) {
            if (peer->stream.route().has(rail)) {
                port_bytes[rail] = port_bytes[rail] ? *port_bytes[rail] : routes.port_bytes(rail);
                const bool is_peers = peer->path().traffic_on(rail).connection != 0; // which spares a search
                signal.traffic[rail] = {is_peers ? link::ConnectionId()
                                                 : rails_[rail]->connection_id(peer->id),
                                        *port_bytes[rail]};
            }
        }
        state.is_due_ = signal.is_relayed = false;
        signal.is_on_all_rails |= state.heard_.is_on_all_rails || signal.repair.generation != 0;
        routes.send_signal(peer->id,
                           signal.is_on_all_rails ? Routes::Way::all_rails : Routes::Way::nearest_rail,
                           encode(signal));
        if (std::exchange(state.is_relay_due_, false)) {
            signal.is_relayed = true;
            routes.send_signal(peer->id, Routes::Way::relay, encode(signal));
        }
    }
}

} // namespace moor::channel
