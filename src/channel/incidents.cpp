#include "channel/incidents.hpp"

#include "channel/peer.hpp"
#include "channel/rail_set.hpp"
#include "link/fault.hpp"

#include <algorithm>

namespace moor::channel {
namespace {

using namespace std::chrono_literals;
using Cause = PathFault::Cause;
using Outcome = PathEvent::Outcome;

// The hub's verdict names the fault better, so it gets this long to come first.
constexpr Duration time_for_hub = 10s;

// A peer that has not been heard for so long may be stopped.
constexpr Duration running_peer_silence = 3s;

constexpr Duration min_hold_time = 2s;
constexpr Duration slow_report_interval = 60s;

// Another rail is taken only if its speed is this many times the slow one's rate. All of the node's ranks
// will share it.
constexpr double worthwhile_gain = 4;
constexpr double unknown_speed = 125e6; // 1 Gb/s

std::uint32_t most_of_peer(const Peer& peer)
{
    std::uint32_t most = penalty::none;
    for (const RailOffer& offer : peer.path().signals.heard().repair.offers) {
        most = offer.penalty < penalty::cannot_open ? std::max(most, offer.penalty) : most;
    }
    return most;
}

} // namespace

Duration Incidents::hold_time() const
{
    return std::max(rails_.routes()->link_timeout() / 4, min_hold_time);
}

bool Incidents::has_other_rail(const Peer& peer, std::size_t rail, double least_speed, Instant now) const
{
    const std::span<const RailInfo> infos = rails_.routes()->rails();
    for (std::size_t other = 0; other < infos.size(); other++) {
        if (other != rail && recovery_.penalty_of(peer, other, now) == penalty::none &&
            (infos[other].speed != 0 ? infos[other].speed : unknown_speed) >= least_speed) {
            return true;
        }
    }
    return false;
}

void Incidents::open(Peer& peer, const PathFault& fault)
{
    PeerState& state = peer.path().incidents;
    if (!state.unreported_ && state.faults_ == 0) {
        open_.push_back(&peer);
    }
    if (!state.unreported_) {
        state.unreported_ = {.peer = peer.id, .fault = fault, .nic = links_.nic(fault.rail)};
    }
}

void Incidents::on_fault(Peer& peer, const PathFault& fault, Instant now)
{
    open(peer, fault);
    PeerState& state = peer.path().incidents;
    if (state.faults_++ == 0) {
        state.progress_ = peer.stall.progress();
    }
    note_error(peer, fault.detail);

    const bool is_silent = fault.cause == Cause::silent;
    const bool is_new_connection = peer.stream.is_handshaking() && peer.stream.generation() != 0 &&
                                   !peer.path().recovery.has_kept_connection(fault.rail);
    const int strikes = !is_silent ? 1 : RailRecord::max_strikes - (is_new_connection ? 0 : 1);
    RailRecord& record = peer.path().recovery.record;
    if (record.strike(fault.rail, strikes, now) && (is_silent || has_other_rail(peer, fault.rail, 0, now))) {
        record.give_up(fault.rail, most_of_peer(peer), hold_time(), now);
    }
    recovery_.begin_after_fault(peer, fault.rail, now);
}

void Incidents::on_slow_path(Peer& peer, const PathFault& fault, double rate, Instant now)
{
    PeerState& state = peer.path().incidents;
    if (has_other_rail(peer, fault.rail, worthwhile_gain * rate, now) &&
        recovery_.penalty_of(peer, fault.rail, now) == penalty::none) {
        open(peer, fault);
        peer.path().recovery.record.mark_slow(fault.rail, hold_time(), now);
        recovery_.begin(peer, now);
    } else if (state.slow_reported_at_ == Instant{} ||
               now - state.slow_reported_at_ >= slow_report_interval) {
        state.slow_reported_at_ = now;
        report(peer, {.peer = peer.id, .fault = fault, .nic = links_.nic(fault.rail)}, Outcome::stayed);
    }
}

void Incidents::note_error(Peer& peer, const std::string& text)
{
    if (!text.empty()) {
        peer.path().incidents.last_error_ = text;
    }
}

// A peer that has answered before, on a path with no fault, can only be stopped.
void Incidents::require_answer(const Peer& peer, Instant now) const
{
    const PathState& path = peer.path();
    const Duration waited = now - std::max(path.signals.heard_at(), path.recovery.began_at());
    if (waited >= std::max(rails_.routes()->link_timeout(), running_peer_silence) &&
        (path.signals.heard_at() == Instant{} || path.incidents.faults_ != 0)) {
        throw link::Fault(
            fmt::format(
                "its path to {} needs repair, and that rank has not answered for {:.0f} s\n"
                "  likely cause: a firewall drops UDP between the two nodes, or that job has stopped\n"
                "  try: open the jobs' ports for UDP; see MOOR_PORTS",
                rails_.routes()->describe(peer.id), seconds(waited)),
            peer.id);
    }
}

void Incidents::follow(Instant now, Duration elapsed)
{
    std::erase_if(open_, [&](Peer* peer) { return !follow(*peer, now, elapsed); });
}

// Returns whether the incident goes on.
bool Incidents::follow(Peer& peer, Instant now, Duration elapsed)
{
    PeerState& state = peer.path().incidents;
    const bool is_connected = !peer.stream.is_suspended() && !peer.stream.is_handshaking();
    if (is_connected && state.unreported_) {
        const PathEvent event = *std::exchange(state.unreported_, std::nullopt);
        report(peer, event,
               !peer.stream.route().has(event.fault.rail) ? Outcome::left
               : event.fault.cause == Cause::slow         ? Outcome::stayed
                                                          : Outcome::reconnected);
    }
    if (is_connected &&
        (state.faults_ == 0 || peer.stall.progress() != state.progress_ || !peer.is_waiting())) {
        const Instant slow_reported_at = state.slow_reported_at_;
        state = {};
        state.slow_reported_at_ = slow_reported_at;
        return false;
    }
    if (now - peer.path().signals.heard_at() < running_peer_silence) {
        state.stuck_for_ += elapsed;
    }
    if (state.unreported_ && state.faults_ > 1 && !has_other_rail(peer, max_rails, 0, now) &&
        !std::exchange(state.is_reported_stuck_, true)) {
        report(peer, *state.unreported_, Outcome::stuck);
    }
    if (state.stuck_for_ >= rails_.routes()->link_timeout() + time_for_hub &&
        (!is_connected || peer.stall.is_stalled()) && !peer.stall.has_moved_bytes()) {
        give_up(peer);
    }
    return true;
}

void Incidents::report(Peer& peer, PathEvent event, Outcome outcome) const
{
    const std::vector<RailOffer>& offers = peer.path().signals.heard().repair.offers;
    event.outcome = outcome;
    event.peer_nic =
        event.fault.rail < offers.size() ? std::optional(offers[event.fault.rail].nic) : std::nullopt;
    event.new_rail = peer.stream.route().rail;
    rails_.routes()->report(event);
}

void Incidents::give_up(Peer& peer) const
{
    const PeerState& state = peer.path().incidents;
    std::string error = state.last_error_;
    for (std::size_t rail = 0; rail < rails_.size() && error.empty(); rail++) {
        error = links_.error(rail);
    }
    throw link::Fault(
        fmt::format("nothing has reached {} for {:.0f} s, on any new connection, though it is running\n  {}",
                    rails_.routes()->describe(peer.id), seconds(state.stuck_for_),
                    !error.empty() ? "the last error: " + error
                                   : "likely cause: a cable or a switch port at either end, a firewall, or a "
                                     "wrong MTU\n  try: `moorctl doctor` on the two nodes together"),
        peer.id);
}

} // namespace moor::channel
