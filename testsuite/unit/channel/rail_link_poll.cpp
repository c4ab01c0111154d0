// What arrives at a RailLink, and how its operations end.
#include "link/fault.hpp"
#include "testsuite/unit/channel/rail_link.hpp"

#include <algorithm>

namespace moor::unit {

void RailLink::on_request(Connection& connection)
{
    requests_.push_back(&connection);
    wake();
}

void RailLink::on_refused(Rank by)
{
    refused_by_ = PeerId(std::ranges::find(peers_, by, &RailAddress::rank) - peers_.begin());
    wake();
}

void RailLink::on_aborted(ConnectionEnd& aborted)
{
    ends_.erase(aborted.other->address);
    unexpected_.remove_if(
        [&](const auto& entry) { return entry.first == &aborted && entry.second.type == Frame::Type::rts; });
    for (const OperationRef& operation : operations_) {
        if (operation->end == &aborted) {
            end(operation, /*has_failed=*/true);
        }
    }
    wake();
}

void RailLink::end(const OperationRef& operation, bool has_failed)
{
    if (!std::exchange(operation->has_ended, true)) {
        operation->has_failed = has_failed;
        ended_.push_back(operation);
        wake();
    }
}

// A frame takes its bytes as late as it can, to show up memory that is reused too soon.
void RailLink::fetch(Frame& frame)
{
    if (frame.size == 0 || !frame.bytes.empty()) {
        return;
    }
    if (frame.type != Frame::Type::read_reply) {
        frame.bytes.assign(frame.sender->memory.begin(), frame.sender->memory.end());
    } else if (const auto region = exposed_.find(frame.place.key); region != exposed_.end()) {
        const auto part = region->second.subspan(frame.place.address, frame.size);
        frame.bytes.assign(part.begin(), part.end());
    } else {
        frame.is_error = true;
    }
}

bool RailLink::try_write(const Frame& frame)
{
    const auto region = exported_.find(frame.place.key);
    if (region != exported_.end()) {
        std::ranges::copy(frame.bytes, region->second.data() + frame.place.address);
    }
    return region != exported_.end();
}

// A packet for a ring lands at once. One with a stale key is lost.
void RailLink::on_arrived(ConnectionEnd& end, Frame frame)
{
    if (!model_.is_tcp() && frame.type >= Frame::Type::read_request) {
        try_take(end, frame);
        return;
    }
    if (frame.type == Frame::Type::packet && frame.place.key != 0) {
        const auto ring = rings_.find(frame.place.key);
        if (ring == rings_.end()) {
            return;
        }
        std::byte* start = ring->second.data() + frame.place.address;
        frame.in_ring = {start, std::ranges::copy(frame.bytes, start).out};
        rail_.counts.ring_writes++;
    }
    end.arrived.push_back(std::move(frame));
    wake();
}

// Tags alone decide, whoever the sender is.
OperationRef RailLink::find_receive(link::BulkTag tag) const
{
    const auto found = std::ranges::find_if(operations_, [&](const OperationRef& one) {
        return one->type == RailOperation::Type::receive && one->tag == tag && one->end == nullptr &&
               !one->has_ended;
    });
    return found != operations_.end() ? *found : nullptr;
}

void RailLink::match(ConnectionEnd& from, Frame& frame, const OperationRef& receive)
{
    receive->end = &from;
    frame.receiver = receive;
    if (frame.type == Frame::Type::data && !frame.bytes.empty()) {
        try_take(from, frame);
        return;
    }
    std::ranges::fill(receive->memory, std::byte{0xee});
    if (frame.type == Frame::Type::rts) {
        rail_.send(from, {.type = Frame::Type::cts, .sender = frame.sender, .receiver = receive});
    }
}

// For all frames but packets. False if the frame blocks its connection.
bool RailLink::try_take(ConnectionEnd& from, Frame& frame)
{
    using enum Frame::Type;
    if (frame.type == rts || (frame.type == data && !frame.receiver)) {
        if (const OperationRef receive = find_receive(frame.tag)) {
            match(from, frame, receive);
        } else if (model_.is_tcp() && !model_.sends_ahead) {
            return false;
        } else {
            unexpected_.emplace_back(&from, std::move(frame));
        }
    } else if (frame.type == cts) {
        rail_.send(from, {data, std::ssize(frame.sender->memory), {}, frame.sender, frame.receiver});
    } else if (frame.type == read_request) {
        rail_.send(from,
                   {read_reply, std::ssize(frame.receiver->memory), {}, {}, frame.receiver, {}, frame.place});
    } else if (frame.type == write) {
        rail_.send(from, {.type = write_ack, .receiver = frame.sender, .is_error = !try_write(frame)});
    } else {
        const std::span<std::byte> memory = frame.receiver->memory;
        if (frame.type != write_ack && !frame.is_error) {
            timeline_.require(frame.bytes.size() == memory.size(),
                              "a transfer meets a receive of its own size");
            std::copy_n(frame.bytes.begin(), std::min(frame.bytes.size(), memory.size()), memory.begin());
        }
        end(frame.receiver, frame.is_error);
    }
    return true;
}

bool RailLink::read_from(ConnectionEnd& end, link::Listener& listener)
{
    bool any = false;
    for (; !end.arrived.empty(); end.arrived.pop_front(), any = true) {
        Frame& frame = end.arrived.front();
        if (frame.type == Frame::Type::packet) {
            listener.on_packet(!frame.in_ring.empty() ? frame.in_ring : link::Packet(frame.bytes));
        } else if (!try_take(end, frame)) {
            return any;
        }
    }

    // A transfer takes its receive as soon as its head has arrived.
    Frame* partial = end.other->outgoing.empty() ? nullptr : &end.other->outgoing.front();
    if (partial != nullptr && partial->type == Frame::Type::data && partial->moved != 0 &&
        !partial->receiver) {
        if (const OperationRef receive = find_receive(partial->tag)) {
            receive->end = &end;
            partial->receiver = receive;
            std::ranges::fill(receive->memory, std::byte{0xee});
        } else if (!model_.sends_ahead) {
            return any;
        }
    }
    rail_.on_read(end);
    return any;
}

void RailLink::report(const RailOperation& operation, link::Listener& listener)
{
    if (operation.type == RailOperation::Type::packet) {
        const link::Packet copy = operation.copy;
        timeline_.require(std::ranges::equal(copy.first(operation.memory.size()), operation.memory) &&
                              std::ranges::equal(copy.last(operation.body.size()), operation.body),
                          "a packet does not change while it is in flight");
        listener.on_sent(operation.owner);
    } else if (operation.has_failed) {
        listener.on_bulk_failed(operation.owner);
    } else {
        listener.on_bulk_done(operation.owner, std::ssize(operation.memory));
    }
    if (operation.has_failed) {
        throw link::Fault("a transfer has failed", operation.peer);
    }
}

bool RailLink::poll(link::Listener& listener)
{
    throw_if_broken();
    bool any = false;
    if (std::exchange(has_arrivals_, false)) {
        for (Connection* connection : std::exchange(requests_, {})) {
            rail_.accept(*this, *connection);
        }
        for (const auto& [address, end] : ends_) {
            any |= read_from(*end, listener);
        }
    }
    while (!ended_.empty()) {
        const OperationRef operation = std::move(ended_.front());
        ended_.pop_front();
        operations_.erase(std::ranges::find(operations_, operation));
        report(*operation, listener);
        any = true;
    }
    if (refused_by_) {
        throw link::Fault("the connection was refused", *std::exchange(refused_by_, std::nullopt));
    }
    return any;
}

} // namespace moor::unit
