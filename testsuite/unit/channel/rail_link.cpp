// RailLink's calls for sending and for repairs. See rail_link_poll.cpp for what arrives.
#include "testsuite/unit/channel/rail_link.hpp"

#include "util/error.hpp"

#include <algorithm>
#include <cstring>

namespace moor::unit {
namespace {

using Type = RailOperation::Type;

constexpr Bytes max_injected = 64;

std::span<std::byte> writable(std::span<const std::byte> memory)
{
    return {const_cast<std::byte*>(memory.data()), memory.size()};
}

} // namespace

RailLink::RailLink(SimulatedRail& rail, const RailAddress& address, const std::vector<Rank>& ranks,
                   Instant& wake_at)
    : rail_(rail),
      model_(rail.model()),
      timeline_(rail.timeline()),
      address_(address),
      wake_at_(wake_at),
      packet_(model_.max_packet)
{
    for (const Rank rank : ranks) {
        peers_.push_back({rank});
    }
    rail_.add(*this);
}

RailLink::~RailLink()
{
    rail_.remove(*this);
    while (!ends_.empty()) {
        rail_.abort(*ends_.begin()->second);
    }
    for (Connection* connection : requests_) {
        rail_.accept(*this, *connection);
    }
}

void RailLink::wake(Duration delay)
{
    wake_at_ = std::min(wake_at_, timeline_.now() + delay);
    has_arrivals_ = true;
}

bool RailLink::refuses()
{
    const bool is_refused = timeline_.happens(model_.refusal_percent);
    if (is_refused) {
        wake(100us);
    }
    return is_refused;
}

void RailLink::break_down()
{
    is_broken_ = true;
    wake();
}

void RailLink::throw_if_broken() const
{
    if (is_broken_) {
        fail("the link has broken down");
    }
}

bool RailLink::may_access(std::span<const std::byte> memory) const
{
    const auto is_inside = [&](std::span<const std::byte> part) {
        return part.data() >= memory.data() && part.data() < memory.data() + memory.size();
    };
    return std::ranges::any_of(
               operations_,
               [&](const OperationRef& one) { return is_inside(one->memory) || is_inside(one->body); }) ||
           std::ranges::any_of(exposed_, [&](const auto& entry) { return is_inside(entry.second); });
}

ConnectionEnd* RailLink::find_end(const RailAddress& peer) const
{
    const auto found = ends_.find(peer);
    return found != ends_.end() ? found->second : nullptr;
}

ConnectionEnd& RailLink::end_to(PeerId peer)
{
    throw_if_broken();
    const RailAddress& address = peers_[std::size_t(peer)];
    ConnectionEnd* end = find_end(address);
    return end != nullptr ? *end : *(ends_[address] = &rail_.connect(*this, address));
}

OperationRef RailLink::begin(RailOperation operation)
{
    return operations_.emplace_back(std::make_shared<RailOperation>(std::move(operation)));
}

bool RailLink::send(PeerId to, Bytes size)
{
    ConnectionEnd& end = end_to(to);
    if ((model_.is_tcp() && !end.connection->is_established) || refuses()) {
        return false;
    }
    rail_.send(end, {Frame::Type::packet, size, {packet_.begin(), packet_.begin() + size}});
    return true;
}

link::SendStatus RailLink::post(PeerId to, link::Packet head, link::Packet body, void* context,
                                link::RemoteAddress place)
{
    const Bytes size = std::ssize(head) + std::ssize(body);
    timeline_.require(size <= max_packet() && head.data() >= attached_.data() &&
                          head.data() + head.size() <= attached_.data() + attached_.size(),
                      "a packet fits the link, and lies in the attached memory");
    ConnectionEnd& end = end_to(to);
    const bool is_injected = body.empty() && size <= max_injected;
    if ((model_.is_tcp() && !end.connection->is_established) || (!is_injected && context == nullptr) ||
        refuses()) {
        return link::SendStatus::refused;
    }
    Frame frame = {
        .type = Frame::Type::packet, .size = size, .bytes = {head.begin(), head.end()}, .place = place};
    frame.bytes.insert(frame.bytes.end(), body.begin(), body.end());
    if (!is_injected) {
        frame.sender = begin({Type::packet, to, writable(head), context, {}, body, frame.bytes, &end});
    }
    rail_.send(end, std::move(frame));
    return is_injected ? link::SendStatus::copied : link::SendStatus::in_flight;
}

link::SendStatus RailLink::send_in_place(PeerId to, link::Packet packet, void* context)
{
    return post(to, packet, {}, context);
}

bool RailLink::send_gathered(PeerId to, link::Packet head, link::Packet body, void* context)
{
    return post(to, head, body, context) != link::SendStatus::refused;
}

std::optional<link::ReceiveRing> RailLink::open_ring()
{
    if (std::ssize(rings_) == model_.receive_rings) {
        return std::nullopt;
    }
    const std::uint64_t key = rail_.next_key();
    rings_.emplace(key, os::Mapping::anonymous(link::ReceiveRing::size));
    return link::ReceiveRing{{key, 0}};
}

link::SendStatus RailLink::write_in_place(PeerId to, link::Packet packet, void* context,
                                          const link::ReceiveRing& ring, std::uint32_t slot)
{
    return post(to, packet, {}, context,
                {ring.start.key, slot * std::uint64_t{link::ReceiveRing::slot_size}});
}

// As with libfabric's providers, only a link that takes unexpected transfers may refuse for a time.
bool RailLink::receive_bulk(PeerId from, link::BulkTag tag, std::span<std::byte> memory, void* owner)
{
    throw_if_broken();
    if (std::ssize(memory) > model_.max_pinned || (model_.sends_ahead && refuses())) {
        return false;
    }
    const OperationRef receive = begin({Type::receive, from, memory, owner, tag});
    const auto early =
        std::ranges::find(unexpected_, tag, [](const auto& entry) { return entry.second.tag; });
    if (early != unexpected_.end()) {
        match(*early->first, early->second, receive);
        unexpected_.erase(early);
    }
    wake();
    return true;
}

void RailLink::send_bulk(PeerId to, link::BulkTag tag, std::span<const std::byte> memory, void* owner)
{
    timeline_.require(std::ssize(memory) <= max_bulk(), "a stripe fits the link");
    ConnectionEnd& end = end_to(to);
    rail_.counts.bulk_transfers++;
    rail_.counts.sent_ahead += long(std::uint64_t(tag) >> 47);
    const bool is_eager = (model_.is_tcp() && !model_.sends_ahead) || std::ssize(memory) <= 2 * max_packet();
    rail_.send(end, {.type = is_eager ? Frame::Type::data : Frame::Type::rts,
                     .size = is_eager ? std::ssize(memory) : 0,
                     .sender = begin({Type::send, to, writable(memory), owner, tag, {}, {}, &end}),
                     .tag = tag});
}

std::optional<link::Exposure> RailLink::expose(std::span<const std::byte> memory, link::OptionalGpu gpu)
{
    if (std::ssize(exposed_) == model_.max_exposures || (gpu && !model_.reaches_gpus)) {
        return std::nullopt;
    }
    rail_.counts.gpu_exposures += gpu ? 1 : 0;
    return link::Exposure{{exposed_.emplace(rail_.next_key(), memory).first->first, 0}};
}

void RailLink::revoke(const link::Exposure& exposure)
{
    timeline_.require(exposed_.erase(exposure.start.key) == 1,
                      "an exposure is revoked once, on its own link");
}

link::PostResult RailLink::read_bulk(PeerId from, link::RemoteAddress source, std::span<std::byte> memory,
                                     link::OptionalGpu gpu, void* owner)
{
    timeline_.require(std::ssize(memory) <= max_bulk(), "a stripe fits the link");
    if (std::ssize(memory) > model_.max_pinned || (gpu && !model_.reaches_gpus)) {
        return link::PostResult::refused;
    }
    ConnectionEnd& end = end_to(from);
    if (!end.connection->is_established || refuses()) {
        return link::PostResult::retry;
    }
    std::ranges::fill(memory, std::byte{0xee});
    rail_.counts.bulk_transfers++;
    rail_.counts.reads++;
    rail_.counts.gpu_reads += gpu ? 1 : 0;
    rail_.send(end, {.type = Frame::Type::read_request,
                     .receiver = begin({Type::read, from, memory, owner, {}, {}, {}, &end}),
                     .place = source});
    return link::PostResult::posted;
}

std::optional<link::RemoteAddress> RailLink::export_memory(const void*, std::span<std::byte> memory)
{
    auto known =
        std::ranges::find(exported_, memory.data(), [](const auto& entry) { return entry.second.data(); });
    known = known != exported_.end() ? known : exported_.emplace(rail_.next_key(), memory).first;
    return link::RemoteAddress{known->first, 0};
}

bool RailLink::post_rma(PeerId peer, const link::RmaOp& op, void* owner)
{
    ConnectionEnd& end = end_to(peer);
    if (!end.connection->is_established || refuses()) {
        return false;
    }
    rail_.send(end, {.type = Frame::Type::write,
                     .size = std::ssize(op.memory),
                     .sender = begin({Type::write, peer, op.memory, owner, {}, {}, {}, &end}),
                     .place = op.remote});
    return true;
}

link::Address RailLink::address() const
{
    const auto bytes = std::as_bytes(std::span(&address_, 1));
    return {bytes.begin(), bytes.end()};
}

void RailLink::set_address(PeerId peer, const link::Address& address)
{
    timeline_.require(address.size() == sizeof(RailAddress), "an address is one that a link has given");
    if (address.size() == sizeof(RailAddress)) {
        std::memcpy(static_cast<void*>(&peers_[std::size_t(peer)]), address.data(), address.size());
    }
}

// A receive fails at the next poll, as after fi_cancel. A send that waits for its connection fails at once.
void RailLink::cancel_bulk(PeerId peer, link::Listener& listener)
{
    for (const OperationRef& operation : std::list(operations_)) {
        if (operation->peer != peer || operation->has_ended) {
            continue;
        }
        if (operation->type == Type::receive && operation->end == nullptr) {
            end(operation, /*has_failed=*/true);
        } else if (operation->type == Type::send && !operation->end->connection->is_established) {
            operation->end->outgoing.remove_if([&](const Frame& frame) { return frame.sender == operation; });
            operations_.remove(operation);
            listener.on_bulk_failed(operation->owner);
        }
    }
}

// The end that has accepted a connection finds it only by the id that the peer has given.
ConnectionEnd* RailLink::known_end(PeerId peer, link::ConnectionId peers) const
{
    ConnectionEnd* end = model_.is_tcp() ? find_end(peers_[std::size_t(peer)]) : nullptr;
    const bool is_known =
        end != nullptr &&
        (end == &end->connection->maker || !end->connection->is_established || end->connection->id == peers);
    return is_known ? end : nullptr;
}

link::ConnectionId RailLink::connection_id(PeerId peer)
{
    const ConnectionEnd* end = known_end(peer, 0);
    return end != nullptr && end == &end->connection->maker ? end->connection->id : 0;
}

std::optional<os::TcpCounts> RailLink::connection_counts(PeerId peer, link::ConnectionId peers)
{
    const ConnectionEnd* end = known_end(peer, peers);
    if (end == nullptr) {
        return std::nullopt;
    }
    os::TcpCounts counts = end->counts;
    counts.window_limited += timeline_.now() - end->window_full_since.value_or(timeline_.now());
    return counts;
}

// With no id, the real link resets an accepted connection that is retransmitting.
void RailLink::reset_connection(PeerId peer, link::ConnectionId peers)
{
    ConnectionEnd* end = find_end(peers_[std::size_t(peer)]);
    const bool is_retransmitting =
        end != nullptr && end->stalled_since && timeline_.now() - *end->stalled_since >= 200ms;
    if (known_end(peer, peers) != nullptr || (peers == 0 && is_retransmitting)) {
        rail_.abort(*end);
    }
}

} // namespace moor::unit
