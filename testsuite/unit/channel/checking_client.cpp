#include "testsuite/unit/channel/checking_client.hpp"

#include "testsuite/unit/channel/multirail_cluster.hpp"
#include "testsuite/unit/channel/rail_link.hpp"

#include <algorithm>

namespace moor::unit {
namespace {

using channel::as_packet;
using channel::Packet;
using channel::payload_as;

constexpr channel::Kind eager{0};
constexpr channel::Kind rts{1};
constexpr channel::Kind give_up{2};
constexpr channel::Kind key_request{3};
constexpr channel::Kind key_reply{4};
constexpr channel::Kind put_request{5};
constexpr channel::Kind put_reply{6};

// Set in a value that is put by a message, so that a late write of the same value shows too.
constexpr std::uint64_t by_message = std::uint64_t{1} << 63;

struct Header {
    std::uint64_t number;
    Bytes size;
};

// Each message is a different stretch of one random sequence.
Packet payload_for(Rank from, Rank to, std::uint64_t number, Bytes size)
{
    static const std::vector<std::byte> payload = [] {
        std::vector<std::byte> bytes(5 * MiB);
        std::minstd_rand random(1);
        std::generate(bytes.begin(), bytes.end(), [&] { return std::byte(random() >> 8); });
        return bytes;
    }();
    return std::span(payload).subspan((number * 101 + from * 10 + to) % MiB, size);
}

bool is_same(Packet one, Packet other)
{
    return one.size() == other.size() && std::memcmp(one.data(), other.data(), one.size()) == 0;
}

std::vector<std::byte> joined(Packet head, Packet body)
{
    std::vector<std::byte> bytes(head.size() + body.size());
    std::ranges::copy(body, std::ranges::copy(head, bytes.begin()).out);
    return bytes;
}

} // namespace

CheckingClient::CheckingClient(MultirailCluster& cluster, Rank rank, std::vector<Rank> ranks,
                               channel::Setup setup)
    : channel(std::move(setup), *this),
      cluster_(cluster),
      timeline_(cluster.timeline),
      rank_(rank),
      ranks_(std::move(ranks)),
      pairs_(ranks_.size())
{
}

PeerId CheckingClient::id_of(Rank rank) const
{
    return PeerId(std::ranges::find(ranks_, rank) - ranks_.begin());
}

void CheckingClient::send(Rank to, Bytes size)
{
    const Header header = {pairs_[to].sent++, size};
    const Packet payload = payload_for(rank_, to, header.number, size);
    cluster_.on_begun(rank_, to);
    if (Bytes{sizeof header} + size > peer(to).max_packet) {
        send_large(to, as_packet(header), payload);
    } else if (!try_send_zcopy(to, as_packet(header), payload)) {
        channel.send(peer(to), eager, joined(as_packet(header), payload));
    }
}

bool CheckingClient::try_send_zcopy(Rank to, Packet header, Packet payload)
{
    channel::Peer& target = peer(to);
    if (std::ssize(payload) <= target.max_copied || !target.backlog.empty() ||
        !channel.accepts_long_packet(target)) {
        return false;
    }
    Buffer& buffer = buffers_.emplace_back(Buffer{Buffer::Use::zcopy_send, to, 0, joined({}, payload)});
    if (!channel.try_send_zcopy(target, eager, header, buffer.bytes, &buffer)) {
        buffers_.pop_back();
        return false;
    }
    cluster_.on_begun(rank_, to);
    return true;
}

void CheckingClient::send_large(Rank to, Packet header, Packet payload)
{
    channel::Peer& target = peer(to);
    channel::BulkSender& sender = channel.bulk_sender();
    Buffer& buffer = buffers_.emplace_back(Buffer{Buffer::Use::send, to, 0, joined({}, payload)});
    if (gpu && channel.reaches_device_memory(target)) {
        buffer.offer = sender.try_open_in_gpu(target, buffer.bytes, *gpu, &buffer);
    }
    if (buffer.offer == channel::OfferId::none) {
        buffer.offer = sender.open(target, buffer.bytes, &buffer);
    }
    cluster_.on_begun(rank_, to);

    const std::vector<std::byte> packet =
        joined(header, sender.expose(buffer.offer, /*may_send_ahead=*/true));
    const auto fill = [&](std::byte* room) { std::ranges::copy(packet, room); };
    if (target.backlog.empty() && channel.try_send(target, rts, std::ssize(packet), fill)) {
        sender.on_offer_sent(buffer.offer);
    } else {
        channel.send(target, rts, joined(header, sender.expose(buffer.offer, /*may_send_ahead=*/false)));
    }
}

void CheckingClient::put(Rank to)
{
    cluster_.on_begun(rank_, to);
    if (pairs_[to].puts_due++ == 0) {
        start_put(to);
    }
}

void CheckingClient::start_put(Rank to)
{
    Pair& pair = pairs_[to];
    channel::Peer& target = peer(to);
    cluster_[to].check_window();
    cluster_[to].pairs_[rank_].expected.reset();
    const std::uint64_t value = ++pair.puts;
    if (channel.rma().is_usable(target)) {
        if (!pair.key || !channel::Rma::is_current(target, *pair.key)) {
            if (!std::exchange(pair.is_key_due, true)) {
                channel.send(target, key_request, {});
            }
        } else if (pair.key->is_valid) {
            Buffer& buffer =
                buffers_.emplace_back(Buffer{Buffer::Use::put, to, value, joined({}, as_packet(value))});
            if (channel.rma().try_start(
                    target, {{link::RmaOp::Direction::write, buffer.bytes, pair.key->start}, pair.key->rail},
                    &buffer)) {
                return;
            }
            buffers_.pop_back();
        }
    }
    channel.send(target, put_request, as_packet(value | by_message));
}

void CheckingClient::finish_put(Rank to, std::uint64_t value)
{
    cluster_[to].pairs_[rank_].expected = value;
    cluster_[to].check_window();
    cluster_.on_finished(rank_, to);
    if (--pairs_[to].puts_due != 0) {
        cluster_.in_program(rank_, 0s, [this, to] { start_put(to); });
    }
}

void CheckingClient::check_window()
{
    for (const Pair& pair : pairs_) {
        timeline_.require(pair.window == pair.expected.value_or(pair.window), "no write lands late");
    }
}

channel::PollAction CheckingClient::on_packet(channel::Peer& from, channel::Kind kind, Packet packet)
{
    const Rank source = ranks_[std::size_t(from.id)];
    Pair& pair = pairs_[source];
    if (kind == give_up) {
        channel.bulk_sender().close(payload_as<channel::OfferId>(packet));
    } else if (kind == key_request) {
        const auto window = std::as_writable_bytes(std::span(&pair.window, 1));
        channel.send(from, key_reply, as_packet(channel.rma().export_memory(from, &pair, window)));
    } else if (kind == key_reply) {
        pair.key = payload_as<channel::RemoteKey>(packet);
        pair.is_key_due = false;
    } else if (kind == put_request) {
        pair.window = payload_as<std::uint64_t>(packet);
        channel.send(from, put_reply, packet);
    } else if (kind == put_reply) {
        finish_put(source, payload_as<std::uint64_t>(packet));
    } else {
        on_message(source, kind, packet);
    }
    return channel::PollAction::proceed;
}

void CheckingClient::on_message(Rank from, channel::Kind kind, Packet packet)
{
    const auto header = payload_as<Header>(packet);
    const Packet rest = packet.subspan(sizeof header);
    timeline_.require(header.number == pairs_[from].received++, "messages arrive once, and in order");
    if (kind == eager) {
        timeline_.require(is_same(rest, payload_for(from, rank_, header.number, header.size)),
                          "a small message has the bytes that were sent");
        cluster_.on_finished(from, rank_);
        return;
    }
    Buffer& buffer = buffers_.emplace_back(Buffer{Buffer::Use::receive, from, header.number,
                                                  std::vector<std::byte>(header.size),
                                                  payload_as<channel::OfferId>(rest)});
    const auto receive = [this, &buffer, offer = joined({}, rest)] {
        const bool is_scattered = cluster_.layout().scatters && buffer.number % 2 == 0;
        const auto memory = is_scattered ? std::nullopt : std::optional(buffer.bytes.data());
        channel::Peer& source = peer(buffer.peer);
        const bool is_direct = memory && channel.reaches_device_memory(source) &&
                               channel::BulkReceiver::is_readable(source, offer);
        channel.bulk_receiver().start(source, offer, std::ssize(buffer.bytes), memory, &buffer,
                                      is_direct ? gpu : std::nullopt);
    };
    if (const Duration delay = timeline_.up_to(cluster_.layout().max_receive_delay); delay != 0s) {
        cluster_.in_program(rank_, delay, receive);
    } else {
        receive();
    }
}

void CheckingClient::on_bulk_data(void* owner, Bytes offset, Packet data)
{
    std::ranges::copy(data, static_cast<Buffer*>(owner)->bytes.begin() + offset);
}

void CheckingClient::on_bulk_done(void* owner, Bytes size)
{
    const auto buffer = std::ranges::find_if(buffers_, [&](const Buffer& one) { return &one == owner; });
    timeline_.require(buffer != buffers_.end(), "an operation completes once");
    if (buffer == buffers_.end()) {
        return;
    }
    for (int rail = 0; rail < cluster_.rail_count(); rail++) {
        const RailLink* link = cluster_.rail(rail).link_of(rank_);
        timeline_.require(link == nullptr || !link->may_access(buffer->bytes),
                          "no link can touch a buffer after its completion");
    }
    const Rank other = buffer->peer;
    if (buffer->use == Buffer::Use::receive) {
        timeline_.require(
            is_same(std::span(buffer->bytes).first(size), payload_for(other, rank_, buffer->number, size)),
            "a large message has the bytes that were sent");
        if (size < std::ssize(buffer->bytes)) {
            cluster_.counts.given_up++;
            channel.send(peer(other), give_up, as_packet(buffer->offer));
        }
        cluster_.on_finished(other, rank_);
    } else if (buffer->use != Buffer::Use::put) {
        cluster_.on_finished(rank_, other);
    } else if (size != 0) {
        finish_put(other, buffer->number);
    } else {
        cluster_.counts.aborted_puts++;
        channel.send(peer(other), put_request, as_packet(buffer->number | by_message));
    }
    std::ranges::fill(buffer->bytes, std::byte{0});
    buffers_.erase(buffer);
}

} // namespace moor::unit
