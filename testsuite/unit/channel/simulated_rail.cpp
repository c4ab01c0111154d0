#include "testsuite/unit/channel/simulated_rail.hpp"

#include "testsuite/unit/channel/rail_link.hpp"

#include <algorithm>

namespace moor::unit {
namespace {

constexpr Bytes frame_header = 64;
constexpr Bytes tcp_window = 256 * KiB;
constexpr std::uint64_t max_unacked = 16 * KiB;
constexpr Duration retransmission_time = 200ms;
constexpr Duration chunk_time = 20ms;
constexpr Duration max_write_lateness = 4s;

// A lossy connection's rate, in bytes a second, times the percentage that it loses.
constexpr double lossy_rate = 10e6;

} // namespace

std::uint64_t SimulatedRail::port_bytes(Rank rank, int nic)
{
    const Port& counted = port(rank, nic);
    return counted.bytes + std::uint64_t(counted.other_traffic * seconds(timeline_.now().time_since_epoch()));
}

RailLink* SimulatedRail::link_of(Rank rank) const
{
    const auto found = links_.find(rank);
    return found != links_.end() ? found->second : nullptr;
}

RailLink* SimulatedRail::find(const RailAddress& address) const
{
    RailLink* link = link_of(address.rank);
    return link != nullptr && link->own_address() == address ? link : nullptr;
}

RailAddress SimulatedRail::take_address(Rank rank, int nic)
{
    const int serial = openings_[rank]++;
    return {rank, nic, model_.is_tcp() ? 0 : serial};
}

void SimulatedRail::add(RailLink& link)
{
    timeline_.require(links_.emplace(link.own_address().rank, &link).second, "a rail has one link at a time");
}

void SimulatedRail::remove(RailLink& link)
{
    links_.erase(link.own_address().rank);
    counts.closings++;
}

ConnectionEnd* SimulatedRail::end_between(Rank one, Rank other) const
{
    return is_open(one) && is_open(other) ? link_of(one)->find_end(link_of(other)->own_address()) : nullptr;
}

void SimulatedRail::silence(Rank one, Rank other)
{
    if (ConnectionEnd* end = end_between(one, other)) {
        end->connection->is_silent = end->connection->has_hidden_fault = true;
    }
}

void SimulatedRail::reset(Rank one, Rank other, bool tells_other)
{
    if (ConnectionEnd* end = end_between(one, other)) {
        end->connection->has_hidden_fault = true;
        model_.is_tcp() ? abort(*end, tells_other) : kill(*end);
    }
}

bool SimulatedRail::passes(const ConnectionEnd& from)
{
    return !from.connection->is_silent && from.port->cuts_out == 0 && from.other->port->cuts_in == 0;
}

Duration SimulatedRail::latency(const ConnectionEnd& from)
{
    return model_.latency + from.port->delay + from.other->port->delay + timeline_.up_to(model_.jitter);
}

// Two links that connect to each other at once get one connection.
ConnectionEnd& SimulatedRail::connect(RailLink& link, const RailAddress& to)
{
    const RailAddress& own = link.own_address();
    ConnectionEnd* theirs = find(to) != nullptr ? find(to)->find_end(own) : nullptr;
    if (theirs != nullptr && !theirs->connection->is_established && theirs == &theirs->connection->maker) {
        theirs->other->link = &link;
        return *theirs->other;
    }
    Connection& connection = connections_.emplace_back();
    connection.id = link::ConnectionId(connections_.size() % UINT16_MAX + 1);
    connection.is_silent = dead_pairs_.contains(std::minmax(own, to));
    const auto set_up = [&](ConnectionEnd& end, ConnectionEnd& other, const RailAddress& address) {
        end.connection = &connection;
        end.other = &other;
        end.address = address;
        end.port = &port(address.rank, address.nic);
    };
    set_up(connection.maker, connection.acceptor, own);
    set_up(connection.acceptor, connection.maker, to);
    connection.maker.link = &link;
    timeline_.after(2 * latency(connection.maker), [this, &connection] { try_to_connect(connection); });
    return connection.maker;
}

void SimulatedRail::try_to_connect(Connection& connection)
{
    ConnectionEnd& maker = connection.maker;
    if (maker.link == nullptr || connection.is_established) {
        return;
    }
    RailLink* target = find(connection.acceptor.address);
    const bool is_lost =
        timeline_.happens(std::max(maker.port->loss_percent, maker.other->port->loss_percent));
    if (!passes(maker) || !passes(connection.acceptor) || (model_.is_tcp() ? is_lost : target == nullptr)) {
        if (const std::optional<Duration> wait = stall(maker)) {
            timeline_.after(model_.is_tcp() ? 1s : *wait,
                            [this, &connection] { try_to_connect(connection); });
        }
    } else if (target == nullptr) {
        refuse(connection);
    } else if (connection.acceptor.link != nullptr) {
        establish(connection);
    } else {
        target->on_request(connection);
    }
}

void SimulatedRail::accept(RailLink& link, Connection& connection)
{
    if (connection.maker.link == nullptr) {
        return;
    }
    ConnectionEnd* stale = link.find_end(connection.maker.address);
    if (stale != nullptr && stale != &connection.acceptor) {
        if (model_.is_tcp()) {
            refuse(connection);
            return;
        }
        abort(*stale);
    }
    if (find(connection.acceptor.address) != &link) { // it is being closed
        refuse(connection);
        return;
    }
    connection.acceptor.link = &link;
    link.on_accepted(connection.acceptor);
    establish(connection);
}

void SimulatedRail::establish(Connection& connection)
{
    counts.connections++;
    connection.is_established = true;
    for (ConnectionEnd* end : {&connection.maker, &connection.acceptor}) {
        end->stalled_since.reset();
        end->link->wake();
        schedule(*end, timeline_.now());
    }
}

void SimulatedRail::refuse(Connection& connection)
{
    if (model_.is_tcp() && timeline_.happens(10)) {
        connection.maker.link->on_refused(connection.acceptor.address.rank);
    }
    timeline_.after(50ms, [this, &connection] { try_to_connect(connection); });
}

// What fits in a socket's buffer is done at once, and may yet be lost.
void SimulatedRail::send(ConnectionEnd& from, Frame frame)
{
    from.counts.bytes_written += frame_header + frame.size;
    const bool is_buffered =
        model_.is_tcp() && from.connection->is_established &&
        Bytes(from.counts.bytes_written - from.counts.bytes_acked) <= model_.socket_buffer;
    if (is_buffered && frame.sender &&
        (frame.type == Frame::Type::packet || frame.type == Frame::Type::data)) {
        from.link->fetch(frame);
        from.link->end(std::exchange(frame.sender, nullptr));
    }
    frame.due = timeline_.now() + latency(from);
    schedule(from, frame.due);
    from.outgoing.push_back(std::move(frame));
}

void SimulatedRail::schedule(ConnectionEnd& from, Instant when)
{
    if (!std::exchange(from.is_scheduled, true)) {
        timeline_.at(when, [this, &from] { transmit(from); });
    }
}

void SimulatedRail::transmit(ConnectionEnd& from)
{
    from.is_scheduled = false;
    while (from.link != nullptr && from.connection->is_established) {
        const bool is_heard = passes(from) && from.other->link != nullptr;
        const bool is_acked = is_heard && passes(*from.other);
        if (is_acked) {
            take_acks(from);
        }
        const std::uint64_t unacked = from.bytes_moved - from.counts.bytes_acked;
        if (from.outgoing.empty() && unacked == 0) {
            return;
        }
        if (model_.is_tcp() && !is_heard && passes(from) && passes(*from.other)) {
            abort(from);
            return;
        }
        if (!is_heard || from.outgoing.empty() || unacked >= max_unacked) {
            if (const std::optional<Duration> wait = stall(from)) {
                schedule(from, timeline_.now() + *wait);
            }
            return;
        }
        if (const Instant due = std::max(from.outgoing.front().due, from.free_at - 10us);
            due > timeline_.now()) {
            schedule(from, due);
            return;
        }
        if (!try_move_chunk(from)) {
            return;
        }
    }
}

void SimulatedRail::take_acks(ConnectionEnd& from)
{
    from.stalled_since.reset();
    from.counts.bytes_acked = from.bytes_moved;
    for (const OperationRef& operation : from.unacked) {
        from.link->end(operation);
    }
    from.unacked.clear();
}

// False if the receiver's window is full.
bool SimulatedRail::try_move_chunk(ConnectionEnd& from)
{
    ConnectionEnd& to = *from.other;
    Frame& frame = from.outgoing.front();
    const int loss = std::max(from.port->loss_percent, to.port->loss_percent);
    double rate = loss != 0 ? std::min(model_.speed, lossy_rate / loss) : model_.speed;
    for (const Port* port : {from.port, to.port}) {
        rate = port->rate != 0 ? std::min(rate, port->rate) : rate;
    }
    Bytes chunk = std::min(frame_header + frame.size - frame.moved, Bytes(rate * seconds(chunk_time)) + 1);
    if (model_.is_tcp()) {
        chunk = std::min(chunk, tcp_window - to.unread);
        if (chunk == 0) {
            from.window_full_since = from.window_full_since.value_or(timeline_.now());
            return false;
        }
        to.unread += chunk;
        to.link->wake();
    }
    from.free_at = std::max(from.free_at, timeline_.now()) + Duration(long(1e9 * double(chunk) / rate));
    from.counts.segments_sent++;
    const bool shares_segment = chunk < KiB && from.outgoing.size() > 1 && !timeline_.happens(10);
    if (!shares_segment && timeline_.happens(loss)) {
        from.counts.segments_resent++;
        from.free_at += model_.is_tcp() ? retransmission_time : chunk_time;
    }
    from.bytes_moved += chunk;
    from.port->bytes += chunk;
    to.port->bytes += chunk;
    to.counts.bytes_received += chunk;
    frame.moved += chunk;
    if (frame.moved == frame_header + frame.size) {
        Frame whole = std::move(frame);
        from.outgoing.pop_front();
        deliver(from, std::move(whole));
    }
    return true;
}

void SimulatedRail::deliver(ConnectionEnd& from, Frame frame)
{
    ConnectionEnd& to = *from.other;
    from.link->fetch(frame);
    if (frame.sender && (frame.type == Frame::Type::packet || frame.type == Frame::Type::data)) {
        from.unacked.push_back(frame.sender);
    }
    const bool is_unordered = frame.type == Frame::Type::packet && !model_.is_tcp() && model_.jitter != 0s;
    if (!is_unordered || frame.place.key != 0) {
        to.link->on_arrived(to, std::move(frame));
        return;
    }
    do {
        timeline_.after(timeline_.up_to(model_.jitter), [&to, frame] {
            if (to.link != nullptr) {
                to.link->on_arrived(to, frame);
            }
        });
    } while (timeline_.happens(model_.repeat_percent));
}

void SimulatedRail::on_read(ConnectionEnd& end)
{
    end.unread = 0;
    if (const auto since = std::exchange(end.other->window_full_since, std::nullopt)) {
        end.other->counts.window_limited += timeline_.now() - *since;
        schedule(*end.other, timeline_.now() + model_.latency);
    }
}

// Returns when to try again, if at all.
std::optional<Duration> SimulatedRail::stall(ConnectionEnd& from)
{
    if (std::exchange(from.connection->has_hidden_fault, false)) {
        on_hidden_fault();
    }
    from.stalled_since = from.stalled_since.value_or(timeline_.now());
    const Duration waited = timeline_.now() - *from.stalled_since;
    if (model_.is_tcp()) {
        return std::max(waited, retransmission_time);
    }
    if (waited < model_.retry_time) {
        return model_.retry_time / 8;
    }
    kill(from);
    return std::nullopt;
}

void SimulatedRail::kill(ConnectionEnd& end)
{
    end.connection->is_silent = true;
    if (model_.death != RailModel::Death::reconnects) {
        dead_pairs_.insert(std::minmax(end.address, end.other->address));
    }
    if (model_.death != RailModel::Death::hangs) {
        abort(end);
    }
}

void SimulatedRail::abort(ConnectionEnd& end, bool tells_other)
{
    RailLink* link = std::exchange(end.link, nullptr);
    if (link == nullptr) {
        return;
    }
    ConnectionEnd& other = *end.other;
    for (Frame& frame : end.outgoing) {
        if (frame.type == Frame::Type::write) {
            link->fetch(frame);
        }
    }
    strand_writes(end.outgoing, other.address);
    strand_writes(end.arrived, end.address);
    link->on_aborted(end);
    if (!end.connection->is_established) {
        abort(other);
    } else if (model_.is_tcp() && tells_other && passes(end)) {
        timeline_.after(latency(end), [this, &other] { abort(other); });
    } else {
        on_read(end);
    }
}

// Keys are never reused, so a write misses any later link of its target.
void SimulatedRail::strand_writes(std::list<Frame>& frames, const RailAddress& target)
{
    for (Frame& frame : std::exchange(frames, {})) {
        if (frame.type == Frame::Type::write) {
            counts.late_writes++;
            timeline_.after(timeline_.up_to(max_write_lateness), [this, target, write = std::move(frame)] {
                if (RailLink* link = find(target)) {
                    link->try_write(write);
                }
            });
        }
    }
}

} // namespace moor::unit
