#include "channel/path_monitor.hpp"

#include "channel/peer.hpp"
#include "channel/peer_table.hpp"

#include <algorithm>

namespace moor::channel {
namespace {

using namespace std::chrono_literals;

constexpr Duration tick_interval = 100ms;
constexpr Duration doubt_interval = 20ms;
constexpr Duration repair_interval = 5ms;

// A longer gap between two checks was spent stopped, or starved of CPU.
constexpr Duration max_check_gap = 250ms;

// The packets that queries bring must be too few to look like a transfer that is moving.
constexpr Duration asked_ack_interval = 250ms;

// Enough for the windows of a few peers.
constexpr int max_polls_before_answer = 4096;

// Packets that were left in flight on an old route may fail for this long after a repair.
constexpr Duration late_error_time = 10s;

constexpr Duration settling_after_repair = 30s;

} // namespace

PathMonitor::PathMonitor(Rank rank, Parts parts)
    : parts_(std::move(parts)),
      rails_(parts_.rails),
      transfers_(parts_.stream, parts_.sender, parts_.receiver, parts_.rma),
      links_(rails_, transfers_),
      signaller_(rank, parts_.peers, rails_, parts_.find_peer),
      stalls_(parts_.client, parts_.peers, rails_, parts_.stream, signaller_),
      rates_(rails_, signaller_),
      recovery_(rank, parts_.peers, rails_, links_, parts_.stream, transfers_, parts_.rma, signaller_,
                parts_.listener),
      incidents_(rails_, links_, recovery_)
{
}

void PathMonitor::start()
{
    if (rails_.routes() != nullptr) {
        for (std::size_t rail = 0; rail < rails_.size(); rail++) {
            first_penalties_[rail] = links_.penalty_of(rail, now_);
        }
        links_.start();
    }
}

void PathMonitor::add(Peer& peer)
{
    const Route route = rails_.routes() != nullptr ? rails_.routes()->first_route(peer.id) : Route();
    parts_.stream.open(peer, route);
    if (rails_.routes() == nullptr) {
        return;
    }
    bool is_first = (route.bulk_rails & links_.retiring()) == 0;
    for (std::size_t rail = 0; rail < rails_.size(); rail++) {
        is_first = is_first && (!route.has(rail) || links_.number(rail) == 0);
    }
    if (!is_first || has_better_route(peer)) {
        recovery_.begin(peer, now_);
        rails_.request_check();
    }
}

bool PathMonitor::check(Instant now)
{
    const Duration elapsed = std::min(now - std::exchange(last_check_, now), max_check_gap);
    now_ += elapsed;
    const bool has_routes = rails_.routes() != nullptr;
    const bool has_delivered = has_routes && hear_peers();
    for (const RailSet::Fault& fault : rails_.take_faults()) {
        on_link_fault(fault);
    }

    const bool is_tick = now_ >= next_tick_;
    if (is_tick || !urgent_.empty()) {
        transfers_.count(/*with_packets=*/false);
    }
    if (is_tick) {
        next_tick_ = now_ + tick_interval;
        tick();
    } else {
        for (Peer* peer : std::exchange(urgent_, {})) {
            judge(*peer);
        }
    }

    Duration interval = next_tick_ - now_;
    if (has_routes) {
        for (Peer* committed : recovery_.advance(now_)) {
            std::erase(urgent_, committed);
            urgent_.push_back(committed);
        }
        signaller_.flush();
        incidents_.follow(now_, elapsed);
        if (recovery_.is_busy(now_)) {
            interval = std::min(interval, repair_interval);
        } else if (!urgent_.empty() || now_ - heard_at_ < tick_interval) {
            interval = std::min(interval, doubt_interval);
        }
    }
    next_check_.store(now + interval, std::memory_order_relaxed);
    return has_delivered;
}

// A peer that asks is sent a packet too. If their connection has been reset at its end, that ends it here.
bool PathMonitor::hear_peers()
{
    if (rails_.routes()->update()) {
        take_advice();
    }
    const std::vector<Peer*> heard = signaller_.receive(now_);
    int polls = 0;
    while (!heard.empty() && polls < max_polls_before_answer && parts_.poll_links()) {
        polls++;
    }
    for (Peer* peer : heard) {
        heard_at_ = now_;
        recovery_.on_signal(*peer, now_);
        PathState& path = peer->path();
        if (path.signals.heard().wants_answer && peer->stream.is_open() && now_ >= path.ack_at) {
            path.ack_at = now_ + asked_ack_interval;
            parts_.stream.schedule_ack(*peer);
        }
    }
    return polls != 0;
}

void PathMonitor::take_advice()
{
    for (std::size_t rail = 0; rail < rails_.size(); rail++) {
        if (links_.is_on_wrong_nic(rail)) {
            recovery_.retire(rail, now_);
        }
    }
    for (Peer& peer : parts_.peers) {
        if (!peer.is_local() && has_better_route(peer)) {
            recovery_.begin(peer, now_);
        }
    }
}

// Whether a rail has changed at this end, since the pair chose its route, in a way that could change the
// choice. The peer looks after its own end.
bool PathMonitor::has_better_route(const Peer& peer) const
{
    const std::span<const RailInfo> infos = rails_.routes()->rails();
    const std::span<const RailOffer> offers =
        peer.has_path() ? std::span(peer.path().signals.own().offers) : std::span<const RailOffer>();
    const Route& route = peer.stream.route();
    const auto cost_of = [&](std::size_t rail) {
        return std::pair(recovery_.penalty_of(peer, rail, now_), infos[rail].tier);
    };
    for (std::size_t rail = 0; rail < infos.size() && infos.size() > 1; rail++) {
        const std::uint32_t before = offers.empty() ? first_penalties_[rail] : offers[rail].penalty;
        const std::uint32_t penalty = cost_of(rail).first;
        const bool may_be_used = route.has(rail) || peer.stream.is_suspended();
        if (penalty > before ? may_be_used
                             : penalty < before && !route.has(rail) && cost_of(rail) <= cost_of(route.rail)) {
            return true;
        }
    }
    return false;
}

void PathMonitor::on_link_fault(const RailSet::Fault& fault)
{
    using Type = RailSet::Fault::Type;
    const PathFault error = {PathFault::Cause::error, fault.rail, fault.text};
    if (fault.type == Type::broken_link) {
        if (rails_[fault.rail] != nullptr) {
            parts_.client.check_buffers();
            for (Peer& peer : parts_.peers) {
                if (!peer.is_local() && !peer.stream.is_suspended() && peer.stream.route().has(fault.rail)) {
                    incidents_.on_fault(peer, error, now_);
                }
            }
            recovery_.retire(fault.rail, now_);
            links_.close(fault.rail, /*will_reopen=*/false);
        }
        return;
    }
    Peer& peer = parts_.find_peer(fault.peer);
    if (peer.is_local()) { // an atomic
        recovery_.retire(fault.rail, now_);
        return;
    }
    const PathState& path = peer.path();
    const bool is_late =
        fault.type == Type::failed_packet &&
        (!peer.stream.route().has(fault.rail) || now_ - path.recovery.committed_at() < late_error_time);
    if (path.signals.own().step != RepairState::Step::committed || is_late) {
        return;
    }
    if (peer.stream.is_handshaking()) { // the StallCheck keeps the attempts apart
        Incidents::note_error(peer, fault.text);
        parts_.stream.drop_control(peer);
        return;
    }
    parts_.client.check_buffers();
    incidents_.on_fault(peer, error, now_);
}

void PathMonitor::tick()
{
    const bool has_routes = rails_.routes() != nullptr;
    urgent_.clear();
    stalls_.begin_tick();
    for (Peer& peer : parts_.peers) {
        if (peer.is_local() && !peer.bulk.has_in_flight()) {
            continue;
        }
        judge(peer);
        if (!has_routes || peer.is_local()) {
            continue;
        }
        if (peer.stream.is_suspended() && peer.stall.is_stalled() && parts_.peers.is_foreign(peer) &&
            !peer.disconnect.is_idle()) {
            incidents_.require_answer(peer, now_);
        }
        if (peer.transfers.bytes != 0 || !peer.backlog.empty() || peer.stall.is_stalled()) {
            rates_.observe(peer, now_);
        }
        if (peer.stream.generation() != 0 && peer.stream.is_open()) {
            peer.is_settled = now_ - peer.path().recovery.committed_at() >= settling_after_repair;
            if (has_better_route(peer)) {
                recovery_.begin(peer, now_);
            }
        }
    }
    if (has_routes) {
        for (const RateCheck::SlowPath& slow : rates_.tick(now_)) {
            incidents_.on_slow_path(*slow.peer, slow.fault, slow.rate, now_);
        }
        recovery_.tidy_links(now_);
    }
    transfers_.mark();
}

void PathMonitor::judge(Peer& peer)
{
    const std::optional<PathFault> fault = stalls_.check(peer, now_);
    if (fault && peer.is_local()) {
        if (rails_.routes() != nullptr) {
            recovery_.retire(fault->rail, now_);
        }
    } else if (fault) {
        parts_.client.check_buffers(); // a provider may silently drop a transfer whose buffer is bad
        incidents_.on_fault(peer, *fault, now_);
    } else if (peer.stall.is_urgent(now_) || (peer.stream.is_handshaking() && peer.has_path() &&
                                              now_ - peer.path().signals.heard_at() < 1s)) {
        urgent_.push_back(&peer);
    }
}

} // namespace moor::channel
