// Sends that wait at their sender; see holds.hpp.
#include "engine/engine.hpp"

namespace moor::engine {

void Engine::on_flow(channel::Peer& from, const protocol::Flow& flow)
{
    channel::Credit& credit = from.credit;
    if (flow.serial < credit.flow_heard) {
        return;
    }
    credit.flow_heard = flow.serial;
    credit.paused_by_peer = flow.is_paused != 0;
    credit.allowance = 0;
    credit.offers_in_pause = credit.paused_by_peer ? credit.offers_in_pause : 0;

    auto at = holds_.lower_bound({from.id, {{}, std::numeric_limits<Rank>::min()}});
    while (at != holds_.end() && at->first.first == from.id) {
        Hold& hold = at->second;
        hold.wanted.clear();
        if (from.backlog.holds(hold.porter)) {
            from.backlog.remove(hold.porter);
        }
        if (hold.sends.empty()) {
            at = holds_.erase(at);
            continue;
        }
        if (credit.paused_by_peer) {
            tell(from, protocol::holding, protocol::Holding{hold.porter.envelope, 1});
        } else {
            channel_.queue(from, hold.porter);
        }
        ++at;
    }
}

// Tells whether the send has been taken care of.
bool Engine::withhold(Transfer& send)
{
    channel::Peer& to = *send.peer;
    const Holds::key_type key = {to.id, Origin::of(send.envelope)};
    if (!holds_.contains(key)) {
        if (!to.credit.paused_by_peer || to.credit.offers_in_pause < tuning_.max_rts_in_pause) {
            return false;
        }
        Transfer& porter = holds_[key].porter;
        porter.stage = Transfer::Stage::emptying;
        porter.envelope = key.second.with_tag(any_tag);
        tell(to, protocol::holding, protocol::Holding{porter.envelope, 0});
    }

    Hold& hold = holds_.at(key);
    give_ticket(send);
    send.stage = Transfer::Stage::withheld;
    send.is_in_hold = true;
    hold.sends.emplace_hint(hold.sends.end(), send.ticket, &send);
    hold.unoffered.push(send);
    if (hold.wanted.erase(any_tag) != 0) {
        give_turn(hold);
    } else if (hold.wanted.erase(send.envelope.tag) != 0) {
        offer_from(hold, send, protocol::ahead);
    }
    return true;
}

// One that finds no hold, or no pause, was overtaken by the end of the pause.
void Engine::on_want(channel::Peer& from, const Envelope& wanted)
{
    const auto found = holds_.find({from.id, Origin::of(wanted)});
    if (found == holds_.end() || !from.credit.paused_by_peer) {
        return;
    }
    Hold& hold = found->second;
    if (wanted.tag == any_tag && !hold.sends.empty()) {
        give_turn(hold);
    } else if (QueueEntry* oldest = *hold.unoffered.find(wanted)) {
        offer_from(hold, static_cast<Transfer&>(*oldest), protocol::ahead);
    } else {
        hold.wanted.insert(wanted.tag);
    }
}

void Engine::offer_from(Hold& hold, Transfer& send, channel::Kind kind)
{
    hold.unoffered.remove(send);
    send.stage = Transfer::Stage::offered;
    tell(*send.peer, kind, offer_of(send));
}

void Engine::give_turn(Hold& hold)
{
    Transfer& oldest = *hold.sends.begin()->second;
    if (oldest.stage == Transfer::Stage::withheld) {
        offer_from(hold, oldest, protocol::rts);
    }
    tell(*oldest.peer, protocol::turn, offer_of(oldest));
    leave_hold(oldest);
}

// Sends what is in a hold as if it had never been there, and tells whether it has finished.
bool Engine::empty_hold(channel::Peer& to, const Transfer& porter)
{
    const auto found = holds_.find({to.id, Origin::of(porter.envelope)});
    Hold& hold = found->second;
    while (!hold.sends.empty()) {
        Transfer& oldest = *hold.sends.begin()->second;
        const bool is_unoffered = oldest.stage == Transfer::Stage::withheld;
        const protocol::Rts offer = offer_of(oldest);
        const auto fill = [&](std::byte* room) { std::memcpy(room, &offer, sizeof offer); };
        if (must_poll_first(to) ||
            !(is_unoffered ? send_first_packet(oldest)
                           : channel_.try_send_ahead(to, protocol::turn, sizeof offer, fill))) {
            return false;
        }
        if (oldest.is_in_hold) { // or else it is over
            if (is_unoffered) {
                hold.unoffered.remove(oldest);
            }
            leave_hold(oldest);
        }
    }
    holds_.erase(found);
    return true;
}

void Engine::leave_hold(Transfer& send)
{
    Hold& hold = holds_.at({send.peer->id, Origin::of(send.envelope)});
    if (send.stage == Transfer::Stage::withheld) {
        hold.unoffered.remove(send);
    }
    hold.sends.erase(send.ticket);
    send.is_in_hold = false;
}

} // namespace moor::engine
