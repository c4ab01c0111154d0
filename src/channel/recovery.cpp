#include "channel/recovery.hpp"

#include "channel/peer.hpp"
#include "channel/peer_table.hpp"
#include "channel/rail_set.hpp"
#include "channel/rma.hpp"

#include <algorithm>

namespace moor::channel {
namespace {

using namespace std::chrono_literals;
using Step = RepairState::Step;

// How long transfers get to end before their link is closed. They seldom do on a faulty path whose
// connection cannot be reset.
constexpr Duration drain_time = 2s;
constexpr Duration faulty_drain_time = 400ms;

// On a healthy path, data that is on its way gets this long to meet its receive, and RMA to complete.
constexpr Duration settling_time = 200ms;

// After this, a peer that does not answer is asked only while something waits for it.
constexpr Duration asking_time = 5s;

// A provider that has stopped reading a TCP connection never notices its reset, and refuses all new ones.
constexpr int handshakes_before_new_link = 3;

bool has_bit(std::uint32_t bits, std::size_t number)
{
    return (bits >> number & 1) != 0;
}

// Whether the peer has begun the same repair.
bool has_joined(const Signaller::PeerState& signals)
{
    return signals.heard().repair.generation == signals.own().generation;
}

bool is_planned(const Signaller::PeerState& signals)
{
    return signals.own().is_planned && (!has_joined(signals) || signals.heard().repair.is_planned);
}

} // namespace

Recovery::Recovery(Rank rank, PeerTable& peers, RailSet& rails, LinkKeeper& links, ReliableStream& stream,
                   OpenTransfers& transfers, Rma& rma, Signaller& signaller, link::Listener& listener)
    : rank_(rank),
      peers_(peers),
      rails_(rails),
      links_(links),
      stream_(stream),
      transfers_(transfers),
      rma_(rma),
      signaller_(signaller),
      listener_(listener)
{
}

void Recovery::begin(Peer& peer, Instant now)
{
    const RepairState& own = peer.path().signals.own();
    if (own.step != Step::draining || !own.offers.empty()) { // or else the peer has not been told of this one
        enter(peer, own.generation + 1, now);
    }
}

void Recovery::begin_after_fault(Peer& peer, std::size_t rail, Instant now)
{
    PeerState& state = peer.path().recovery;
    if (rails_[rail] != nullptr && !rails_[rail]->has_tcp_connections()) {
        state.faulty_[rail] = {links_.number(rail), state.peer_links_[rail]};
    }
    begin(peer, now);
    peer.path().signals.own().is_planned = false;
}

void Recovery::on_signal(Peer& peer, Instant now)
{
    const Signaller::PeerState& signals = peer.path().signals;
    if (precedes(signals.own().generation, signals.heard().repair.generation)) {
        enter(peer, signals.heard().repair.generation, now);
    }
}

void Recovery::enter(Peer& peer, std::uint32_t generation, Instant now)
{
    RepairState& own = peer.path().signals.own();
    if (own.step == Step::committed) {
        repairing_.push_back(&peer);
    }
    const bool was_planned = own.step == Step::committed || own.is_planned;
    own = {.generation = generation, .step = Step::draining, .is_planned = was_planned};
    PeerState& state = peer.path().recovery;
    state.began_at_ = now;
    state.next_.reset();
    state.has_reset_ = false;
    if (!peer.stream.is_suspended()) {
        state.failed_handshakes_ = peer.stream.is_handshaking() ? state.failed_handshakes_ + 1 : 0;
    }
    peer.is_settled = false;
    stream_.suspend(peer);
    rma_.stop_atomics();
}

void Recovery::retire(std::size_t rail, Instant now)
{
    if (rails_[rail] == nullptr || has_bit(links_.retiring(), rail)) {
        return;
    }
    links_.retire(rail, now);
    for (Peer& peer : peers_) {
        if (peer.is_local()) {
            continue;
        }
        const Step step = peer.has_path() ? peer.path().signals.own().step : Step::committed;
        if (step == Step::committed ? peer.stream.route().has(rail)
                                    : step == Step::ready && peer.path().recovery.next_->route.has(rail)) {
            begin(peer, now);
        }
    }
}

void Recovery::retire_all(std::uint32_t rails, Instant now)
{
    for (std::size_t rail = 0; rail < rails_.size(); rail++) {
        if (has_bit(rails, rail)) {
            retire(rail, now);
        }
    }
}

std::uint32_t Recovery::penalty_of(const Peer& peer, std::size_t rail, Instant now) const
{
    const std::uint32_t own = peer.has_path() ? peer.path().recovery.record.penalty_of(rail, now) : 0;
    return std::max(own, links_.penalty_of(rail, now));
}

bool Recovery::is_busy(Instant now) const
{
    return links_.retiring() != 0 || std::ranges::any_of(repairing_, [&](const Peer* peer) {
               return now - std::max(peer->path().recovery.began_at_, peer->path().signals.heard_at()) < 1s;
           });
}

// One pair's step may begin a repair for others. Those take no step before their packets are reclaimed.
std::vector<Peer*> Recovery::advance(Instant now)
{
    std::vector<Peer*> committed;
    if (repairing_.empty() && links_.retiring() == 0) {
        return committed;
    }
    troubled_shares_ = {};
    stream_.reclaim_packets();
    transfers_.count(/*with_packets=*/true);
    close_retired_links(now);
    make_due_offers(now);
    for (Peer* peer : std::exchange(repairing_, {})) {
        if (!peer->path().signals.own().offers.empty()) {
            advance(*peer, now);
        }
        (peer->stream.is_suspended() ? repairing_ : committed).push_back(peer);
    }
    make_due_offers(now);
    return committed;
}

void Recovery::make_due_offers(Instant now)
{
    for (Peer* peer : repairing_) {
        if (peer->path().signals.own().offers.empty()) {
            make_offers(*peer, now);
        }
    }
}

void Recovery::advance(Peer& peer, Instant now)
{
    Signaller::PeerState& signals = peer.path().signals;
    PeerState& state = peer.path().recovery;
    RepairState& own = signals.own();
    if (now - std::max(state.began_at_, signals.heard_at()) < asking_time) {
        signaller_.ask(peer, now);
    }
    if (!has_joined(signals)) {
        return;
    }
    if (!state.next_) {
        choose(peer, now);
    }
    if (own.step == Step::draining) {
        const bool is_drained = try_release_old_route(peer, now);
        const bool had_rma = std::exchange(own.has_rma, peer.transfers.has_rma);
        if (std::exchange(own.is_drained, is_drained) != is_drained || had_rma != own.has_rma) {
            signaller_.tell(peer, now);
        }
        if (!is_drained || !try_open_new_route(peer, now)) {
            return;
        }
        own.step = Step::ready;
        own.has_lost_writes = peer.rma.has_lost_writes;
        signaller_.tell(peer, now);
    }
    if (signals.heard().repair.step != Step::draining && try_fence(peer, now)) {
        commit(peer, now);
    }
}

void Recovery::make_offers(Peer& peer, Instant now)
{
    RepairState& own = peer.path().signals.own();
    const PeerState& state = peer.path().recovery;
    for (const RailInfo& info : rails_.routes()->rails()) {
        const std::size_t rail = own.offers.size();
        RailOffer& offer = own.offers.emplace_back(RailOffer{.penalty = penalty_of(peer, rail, now),
                                                             .tier = info.tier,
                                                             .nic = info.nic,
                                                             .carries_packets = info.carries_packets,
                                                             .is_home = info.is_home,
                                                             .network = info.network,
                                                             .link = links_.number(rail)});
        if (rails_[rail] == nullptr) {
            continue;
        }
        if (!rails_[rail]->has_tcp_connections()) {
            offer.troubled_share = troubled_share(rail, now);
        } else if (peer.stream.route().has(rail) && state.used_links_[rail] == offer.link) {
            offer.connection = rails_[rail]->connection_id(peer.id);
        }
        if (state.faulty_[rail] && state.faulty_[rail]->first == offer.link) {
            offer.faulty_with = state.faulty_[rail]->second;
        }
    }
    own.has_rma = peer.transfers.has_rma;
    signaller_.tell(peer, now);
}

// On the present link, as either end has found.
bool Recovery::has_faulty_connection(const Peer& peer, std::size_t rail) const
{
    const PeerState& state = peer.path().recovery;
    const std::vector<RailOffer>& theirs = peer.path().signals.heard().repair.offers;
    return (state.faulty_[rail] && state.faulty_[rail]->first == links_.number(rail)) ||
           (state.peer_rail(rail) < theirs.size() &&
            theirs[state.peer_rail(rail)].faulty_with == links_.number(rail));
}

std::uint16_t Recovery::troubled_share(std::size_t rail, Instant now)
{
    if (!troubled_shares_[rail]) {
        long users = 0;
        long troubled = 0;
        for (const Peer& peer : peers_) {
            if (peer.has_path() && has_faulty_connection(peer, rail)) { // though it may have left the rail
                users++;
                troubled++;
            } else if (!peer.is_local() && peer.stream.route().has(rail)) {
                users++;
                const bool is_asking = peer.has_path() && now - peer.path().signals.heard_at() < 1s;
                troubled += is_asking || peer.stall.is_stalled() || !peer.stream.is_open() ? 1 : 0;
            }
        }
        troubled_shares_[rail] = std::uint16_t(users != 0 ? 1000 * troubled / users : 1000);
    }
    return *troubled_shares_[rail];
}

Offers Recovery::offers_of(Peer& peer) const
{
    const JobTable& jobs = peers_.jobs();
    const Signaller::PeerState& signals = peer.path().signals;
    return {signals.own().offers, signals.heard().repair.offers,
            std::pair(jobs.own_job().token, rank_) <
                std::pair(jobs.token_of(peer.id), jobs.name_of(peer.id).rank),
            peers_.is_foreign(peer)};
}

void Recovery::choose(Peer& peer, Instant now)
{
    PeerState& state = peer.path().recovery;
    const Offers offers = offers_of(peer);
    state.chosen_at_ = now;
    state.next_ = choose_route(offers);
    if (!state.next_) {
        fail("it has no rail in common with {}", rails_.routes()->describe(peer.id));
    }
    const bool is_due = state.failed_handshakes_ == handshakes_before_new_link;
    state.failed_handshakes_ += is_due ? 1 : 0;
    for (std::size_t rail = 0; rail < rails_.size(); rail++) {
        const bool is_last_resort = is_due && peer.stream.route().has(rail) && rails_[rail] != nullptr &&
                                    rails_[rail]->has_tcp_connections();
        if (state.next_->route.has(rail) && offers.own[rail].link == links_.number(rail) &&
            (is_last_resort || must_replace_link(offers, *state.next_, rail))) {
            retire(rail, now);
        }
    }
}

// Both ends have stopped, so neither takes the other's reset for a fault. Every TCP connection is reset,
// since data for a cancelled receive would block it.
bool Recovery::try_release_old_route(Peer& peer, Instant now)
{
    PeerState& state = peer.path().recovery;
    const Signaller::PeerState& signals = peer.path().signals;
    const RepairState& theirs = signals.heard().repair;
    const Duration waited = now - state.chosen_at_;
    const bool is_settling = is_planned(signals) && waited < settling_time;
    if (is_settling && (peer.transfers.has_rma || theirs.has_rma)) {
        return false;
    }
    const std::uint32_t held = peer.transfers.rails;
    for (std::size_t rail = 0; rail < rails_.size(); rail++) {
        link::Link* link = rails_[rail];
        if (link == nullptr || (!has_bit(held, rail) && (state.has_reset_ || !peer.stream.route().has(rail) ||
                                                         state.used_links_[rail] != links_.number(rail)))) {
            continue;
        }
        const bool is_tcp = link->has_tcp_connections();
        if (is_tcp && (!state.has_reset_ || signals.own().offers[rail].connection == 0)) {
            const std::size_t peer_rail = state.peer_rail(rail);
            const link::ConnectionId id =
                peer_rail < theirs.offers.size() ? theirs.offers[peer_rail].connection : 0;
            if (id == 0 && signals.own().offers[rail].connection == 0 && !state.has_reset_ &&
                has_bit(held, rail)) {
                stream_.touch_connection(peer, rail);
            }
            link->reset_connection(peer.id, id);
            if (id != 0 && state.failed_handshakes_ != 0) { // it may name an attempt that an older one blocks
                link->reset_connection(peer.id, 0);
            }
        }
        if (is_tcp || !is_settling) {
            rails_.cancel_bulk(rail, peer.id, listener_);
        }
        if (has_bit(held, rail) &&
            waited >= (is_tcp || is_planned(signals) ? drain_time : faulty_drain_time)) {
            retire(rail, now);
        }
    }
    state.has_reset_ = true;
    return held == 0;
}

// A retiring link may have the NIC and the port that another is to take.
bool Recovery::try_open_new_route(Peer& peer, Instant now)
{
    const Route route = peer.path().recovery.next_->route;
    RepairState& own = peer.path().signals.own();
    std::vector<OpenLink> links(rails_.size());
    for (std::size_t rail = 0; rail < rails_.size(); rail++) {
        if (!route.has(rail)) {
            continue;
        }
        if (rails_[rail] != nullptr ? has_bit(links_.retiring(), rail) : links_.retiring() != 0) {
            return false;
        }
        if (!links_.try_open(rail, now)) {
            if (own.offers[rail].penalty < links_.penalty_of(rail, now)) {
                begin(peer, now);
            }
            return false;
        }
        links[rail] = {links_.number(rail), rails_[rail]->address()};
    }
    own.links = std::move(links);
    return true;
}

// The origin repeats its aborted writes as messages, and goes on. The old ones must not land after that.
bool Recovery::try_fence(Peer& peer, Instant now)
{
    if (!peer.path().signals.heard().repair.has_lost_writes || peer.rma.exported_rails == 0) {
        return true;
    }
    retire_all(peer.rma.exported_rails, now);
    return false;
}

void Recovery::commit(Peer& peer, Instant now)
{
    PeerState& state = peer.path().recovery;
    Signaller::PeerState& signals = peer.path().signals;
    state.committed_ = *state.next_;
    state.committed_at_ = now;
    state.kept_rails_ = 0;
    unclog_at_ = unclog_at_.value_or(now + faulty_drain_time);
    for (std::size_t rail = 0; rail < rails_.size(); rail++) {
        if (state.committed_.route.has(rail)) {
            const OpenLink& peers = signals.heard().repair.links[state.peer_rail(rail)];
            rails_[rail]->set_address(peer.id, peers.address);
            const bool is_kept = state.failed_handshakes_ == 0 && peer.stream.route().has(rail) &&
                                 !rails_[rail]->has_tcp_connections() &&
                                 state.used_links_[rail] == links_.number(rail) &&
                                 state.peer_links_[rail] == peers.number;
            state.kept_rails_ |= is_kept ? 1U << rail : 0;
            state.peer_links_[rail] = peers.number;
            state.used_links_[rail] = links_.number(rail);
        }
    }
    const std::size_t rail = state.committed_.route.rail;
    state.addresses = {signals.own().links[rail].address,
                       signals.heard().repair.links[state.peer_rail(rail)].address};
    signals.own().step = Step::committed;
    signaller_.tell(peer, now);
    rails_.expect_packets(rail);
    stream_.resume(peer, state.committed_.route, signals.own().generation);
    StallCheck::restart(peer);
}

void Recovery::close_retired_links(Instant now)
{
    for (std::size_t rail = 0; rail < rails_.size(); rail++) {
        const auto needs_time = [&](const Peer* peer) {
            const Signaller::PeerState& signals = peer->path().signals;
            const PeerState& state = peer->path().recovery;
            const bool has_had_time = state.next_ && now - state.chosen_at_ >= drain_time;
            return peer->stream.route().has(rail) && is_planned(signals) && !has_had_time &&
                   !(has_joined(signals) && signals.own().is_drained && signals.heard().repair.is_drained);
        };
        if (has_bit(links_.retiring(), rail) &&
            (now - links_.retired_at(rail) >= drain_time || std::ranges::none_of(repairing_, needs_time))) {
            links_.close(rail, /*will_reopen=*/!links_.is_on_wrong_nic(rail));
        }
    }
}

void Recovery::tidy_links(Instant now)
{
    if (unclog_at_ && now >= *unclog_at_) {
        unclog_at_.reset();
        retire_all(stream_.clogged_rails(), now);
    }
    std::uint32_t unused = 0;
    for (std::size_t rail = 0; rail < rails_.size(); rail++) {
        unused |= rails_[rail] != nullptr && !links_.is_worth_keeping(rail) ? 1U << rail : 0;
    }
    for (auto next = peers_.begin(); next != peers_.end() && unused != 0; ++next) {
        const Peer& peer = *next;
        unused &= peer.is_local() ? ~0U : ~peer.stream.route().bulk_rails;
        if (peer.stream.is_suspended() && peer.has_path() && peer.path().recovery.next_) {
            unused &= ~peer.path().recovery.next_->route.bulk_rails;
        }
    }
    for (std::size_t rail = 0; rail < rails_.size(); rail++) {
        if (has_bit(unused & ~links_.retiring(), rail)) {
            links_.close(rail, /*will_reopen=*/false);
        }
    }
}

} // namespace moor::channel
