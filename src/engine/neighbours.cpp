// Large messages within a node, which go straight from one rank's memory to the other's.
//
// The receiver reads the front half, and meanwhile invites the sender to write the back half. Whichever of
// the two gets to that half first claims it, so a sender that is computing holds nothing up.
#include "engine/engine.hpp"

namespace moor::engine {

namespace {

// Less is not worth a second system call.
constexpr Bytes least_shared_copy = 8 * KiB;

} // namespace

// A sender that has an offer of ours to read is in an exchange, and as busy as we are.
bool Engine::may_get_help(const Transfer& receive) const
{
    const channel::Peer& from = *receive.peer;
    return receive.goal >= least_shared_copy && !waiter_.is_crowded() && from.id != self_ &&
           !tickets_.contains(from.credit.latest_offer);
}

// False if the message has to be asked for instead.
bool Engine::read_from_neighbour(Transfer& receive, std::uint64_t address)
{
    channel::Peer& from = *receive.peer;
    const std::span whole(receive.buffer.address, receive.goal);
    Bytes front = 0;
    if (may_get_help(receive) && from.port->can_reach(from.place)) {
        front = receive.goal / 2 / link::shm::cache_line * link::shm::cache_line;
        const auto back = reinterpret_cast<std::uint64_t>(whole.data() + front);
        from.port->open_claim(from.place, receive.peer_ticket);
        const std::uint64_t ticket = next_ticket_; // given below, and only if the sender does help
        tell(from, protocol::help,
             protocol::Help{receive.peer_ticket, ticket, back, front, receive.goal - front});
        const bool has_front = channel_.read(from, address, whole.first(front));
        if (!from.port->claim_back(from.place)) {
            give_ticket(receive);
            if (has_front) {
                receive.moved = front;
                tell(from, protocol::taken, protocol::Reply{receive.peer_ticket});
            }
            return true;
        }
        if (!has_front) {
            return false;
        }
    }
    if (!channel_.read(from, address + front, whole.subspan(front))) {
        return false;
    }
    tell(from, protocol::taken, protocol::Reply{receive.peer_ticket});
    conclude(receive);
    return true;
}

void Engine::on_help(channel::Peer& from, const protocol::Help& help)
{
    Transfer& send = holder_of(help.sender_ticket, from);
    if (!from.is_local() || !send.buffer.is_contiguous() || help.offset < 0 || help.size < 0 ||
        help.size > send.buffer.size - help.offset) {
        fail("a peer asked for bytes that were not offered");
    }
    // The answer must leave at once, since the program may make no further call for a long time.
    const bool can_answer = from.backlog.empty() && from.ring.draft(sizeof(protocol::Helped)) != nullptr;
    if (!can_answer || !tuning_.single_copy || !from.port->claim(from.place, send.ticket)) {
        return;
    }
    const std::span back(send.buffer.address + help.offset, help.size);
    const bool has_written = channel_.write(from, help.address, back);
    if (!has_written) {
        send.stage = Transfer::Stage::thwarted;
    }
    tell(from, protocol::helped, protocol::Helped{help.receiver_ticket, has_written ? 1U : 0U});
}

void Engine::on_helped(channel::Peer& from, const protocol::Helped& helped)
{
    Transfer& receive = holder_of(helped.ticket, from);
    if (!from.is_local() || receive.stage != Transfer::Stage::receiving) {
        fail("a peer sent bytes that were not asked for");
    }
    if (helped.has_written != 0 && receive.moved != 0) {
        conclude(receive);
    } else {
        receive.moved = 0;
        ask_for_piece(receive, false);
    }
}

} // namespace moor::engine
