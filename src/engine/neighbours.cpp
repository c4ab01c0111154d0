// Large messages within a node.
//
// They are quickest when both ranks copy, into the conveyor and out of it. But a sender may be computing, so
// a receiver that hears nothing reads the message from the sender's memory, starting at its far end.
#include "engine/engine.hpp"

namespace moor::engine {
namespace {

using link::shm::Cell;

// Several times what an attentive sender takes to answer, or to fill a cell.
constexpr Duration patience_with_sender = std::chrono::microseconds(30);

// The most that is read in vain when the sender comes back.
constexpr Bytes fetched_at_once = 256 * KiB;

// The receiver is idle while the first cell is filled, and the sender while the last is emptied.
Bytes cell_load_for(Bytes size)
{
    return std::clamp<Bytes>(size / 4 / KiB * KiB, 8 * KiB, sizeof Cell::body);
}

} // namespace

// Ranks that take turns on a CPU gain nothing from it, and would all pay its memory.
bool Engine::may_convey(const channel::Peer& to) const
{
    return to.is_local() && to.id != self_ && !waiter_.is_crowded();
}

bool Engine::convey(channel::Peer& to, channel::Kind kind, channel::Packet head,
                    const datatype::Buffer& buffer, Bytes offset, Bytes size)
{
    if (buffer.is_contiguous()) {
        return channel_.try_convey(to, kind, head, channel::Packet(buffer.address + offset, size));
    }
    alignas(link::shm::cache_line) static std::byte packed[sizeof Cell::body];
    datatype::pack(buffer, offset, packed, size);
    return channel_.try_convey(to, kind, head, channel::Packet(packed, size));
}

bool Engine::convey_eager(channel::Peer& to, Envelope envelope, datatype::Buffer buffer)
{
    return may_convey(to) &&
           convey(to, protocol::eager, std::as_bytes(std::span(&envelope, 1)), buffer, 0, buffer.size);
}

// False if the send should wait for its receiver. Cells that others hold are no reason to: what is left then
// goes through the ring.
bool Engine::convey_data(Transfer& send)
{
    channel::Peer& to = *send.peer;
    const protocol::Data header = {send.peer_ticket};
    const Bytes most = cell_load_for(send.goal);
    while (send.next_offset < send.end_offset) {
        const Bytes size = std::min(most, send.end_offset - send.next_offset);
        if (!convey(to, protocol::data, std::as_bytes(std::span(&header, 1)), send.buffer, send.next_offset,
                    size)) {
            return !to.port->conveyor().is_owed_by(to.ring);
        }
        send.next_offset += size;
        send.moved += size;
    }
    return true;
}

// Tells whether it has read the whole message. If not, that has to be asked for.
bool Engine::fetch_now(Transfer& receive, std::uint64_t address)
{
    if (!may_convey(*receive.peer)) {
        return channel_.read(*receive.peer, address, std::span(receive.buffer.address, receive.goal));
    }
    receive.peer_address = address;
    fetchable_.push_back(receive);
    last_news_ = Clock::now();
    return false;
}

// The sender's program may reuse its buffer once the last packet is written, so a piece counts only if no
// packet has come by the time that it has been read.
bool Engine::fetch_overdue(bool has_news)
{
    const Instant now = Clock::now();
    if (has_news) {
        last_news_ = now;
    }
    if (now - last_news_ < patience_with_sender) {
        return false;
    }
    auto& receive = static_cast<Transfer&>(*fetchable_.first());
    channel::Peer& from = *receive.peer;
    while (receive.moved < receive.end_offset) {
        const Bytes start = std::max(receive.moved, receive.end_offset - fetched_at_once);
        const std::span piece(receive.buffer.address + start, receive.buffer.address + receive.end_offset);
        if (!channel_.read(from, receive.peer_address + start, piece)) {
            fetchable_.remove(receive);
            return false;
        }
        if (from.port->has_news_from(from.place)) {
            from.port->sweep();
            return false;
        }
        receive.end_offset = start;
    }
    conclude_fetching(receive);
    return true;
}

void Engine::conclude_fetching(Transfer& receive)
{
    if (fetchable_.holds(receive)) {
        fetchable_.remove(receive);
    }
    if (receive.moved < receive.goal) {
        tell(*receive.peer, protocol::taken, protocol::Reply{receive.peer_ticket});
    }
    conclude(receive);
}

} // namespace moor::engine
