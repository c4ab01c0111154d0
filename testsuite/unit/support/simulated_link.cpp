#include "testsuite/unit/support/simulated_link.hpp"

#include "testsuite/unit/unit.hpp"
#include "util/error.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace moor::unit {
namespace {

constexpr std::size_t misalignment = 1; // of the packets that arrive

} // namespace

class SimulatedNetwork::SimulatedLink final : public link::Link {
public:
    SimulatedLink(SimulatedNetwork& network, Rank rank)
        : network_(network), rank_(rank), packet_(max_packet())
    {
        EXPECT(!std::exchange(nic().is_open, true));
    }

    ~SimulatedLink() override
    {
        nic().is_open = false;
        network_.rma_.close(rank_);
        nic().posted.clear();
        nic().reads.clear();
        nic().unmatched.clear();
        nic().exposed.clear();
        nic().connected.clear();
        nic().incoming.remove_if(
            [](const Delivery& delivery) { return delivery.sender != nullptr || !delivery.in_ring.empty(); });
        nic().sendings.clear();
        nic().rings.clear();
        network_.has_closed_any_ = true;
    }

    Bytes max_packet() const override { return network_.model_.max_packet; }
    Bytes max_bulk() const override { return network_.model_.max_bulk; }
    int max_burst() const override { return network_.model_.max_burst; }
    std::byte* reserve() override { return refuses() ? nullptr : packet_.data(); }

    bool send(PeerId to, Bytes size) override
    {
        return transmit(static_cast<Rank>(to), link::Packet(packet_.data(), size));
    }

    Bytes send_memory_size() const override { return network_.model_.send_memory; }
    void attach(std::span<const std::byte> memory) override { attached_ = memory; }
    Bytes max_copied() const override { return network_.model_.max_copied; }

    link::SendStatus send_in_place(PeerId to, link::Packet packet, void* context) override
    {
        return post(to, packet, {}, context);
    }

    bool send_gathered(PeerId to, link::Packet head, link::Packet body, void* context) override
    {
        return post(to, head, body, context) != link::SendStatus::refused;
    }

    bool has_rings() const override { return network_.model_.receive_rings != 0; }

    std::optional<link::ReceiveRing> open_ring() override
    {
        if (std::ssize(nic().rings) == network_.model_.receive_rings) {
            return std::nullopt;
        }
        nic().rings.emplace(network_.next_key_, os::Mapping::anonymous(link::ReceiveRing::size));
        return link::ReceiveRing{{network_.next_key_++, 0}};
    }

    link::SendStatus write_in_place(PeerId to, link::Packet packet, void* context,
                                    const link::ReceiveRing& ring, std::uint32_t slot) override
    {
        return post(to, packet, {}, context, link::RemoteAddress{ring.start.key, slot * std::uint64_t{KiB}});
    }

    bool receive_bulk(PeerId from, link::BulkTag tag, std::span<std::byte> memory, void* owner) override
    {
        throw_if_failing();
        if (refuses() || std::ssize(memory) > network_.model_.max_pinned) {
            return false;
        }
        if (takes_unexpected_bulk()) {
            const link::RemoteAddress source = {static_cast<std::uint64_t>(tag), 0};
            nic().reads.push_back({static_cast<Rank>(from), source, memory, owner, network_.random_delay(),
                                   network_.round_, true});
            return true;
        }
        EXPECT(nic().posted.emplace(tag, Posted{memory, owner}).second);
        return true;
    }

    void send_bulk(PeerId to, link::BulkTag tag, std::span<const std::byte> memory, void* owner) override
    {
        EXPECT(std::ssize(memory) <= max_bulk());
        throw_if_failing();
        network_.bulk_transfers_++;
        if (takes_unexpected_bulk()) {
            send_unexpected(static_cast<Rank>(to), tag, memory, owner);
            return;
        }
        Delivery delivery = {0, {memory.begin(), memory.end()}, true, tag, nullptr};
        delivery.is_truncated = network_.loses(rank_, static_cast<Rank>(to));
        network_.enqueue(static_cast<Rank>(to), delivery);
        delivery.sender = owner;
        network_.enqueue(rank_, std::move(delivery));
    }

    bool takes_unexpected_bulk() const override { return network_.model_.sends_ahead; }

    std::optional<link::Exposure> expose(std::span<const std::byte> memory, link::OptionalGpu) override
    {
        if (network_.exposures(rank_) == network_.model_.max_exposures) {
            return std::nullopt;
        }
        nic().exposed.emplace(network_.next_key_, memory);
        return link::Exposure{{network_.next_key_++, 0}};
    }

    void revoke(const link::Exposure& exposure) override
    {
        EXPECT(nic().exposed.erase(exposure.start.key) == 1);
    }

    link::PostResult read_bulk(PeerId from, link::RemoteAddress source, std::span<std::byte> memory,
                               link::OptionalGpu, void* owner) override
    {
        EXPECT(std::ssize(memory) <= max_bulk());
        throw_if_failing();
        if (std::ssize(memory) > network_.model_.max_pinned) {
            return link::PostResult::refused;
        }
        Nic& target = network_.nics_[static_cast<Rank>(from)];
        if (!target.connected.contains(rank_)) {
            target.connecting.insert(rank_);
            return link::PostResult::retry;
        }
        if (refuses()) {
            return link::PostResult::retry;
        }
        std::ranges::fill(memory, std::byte{0xee});
        nic().reads.push_back(
            {static_cast<Rank>(from), source, memory, owner, network_.random_delay(), network_.round_});
        network_.bulk_transfers_++;
        network_.reads_++;
        return link::PostResult::posted;
    }

    link::RmaSupport rma_support() const override
    {
        return network_.model_.rma_depth > 0 ? link::RmaSupport::hardware : link::RmaSupport::none;
    }

    std::optional<link::RemoteAddress> export_memory(const void* name, std::span<std::byte> memory) override
    {
        return network_.rma_.export_memory(rank_, name, memory);
    }

    void revoke_memory(const void* name) override { network_.rma_.revoke_memory(rank_, name); }

    bool post_rma(PeerId peer, const link::RmaOp& op, void* owner) override
    {
        return network_.rma_.post(rank_, static_cast<Rank>(peer), op, owner);
    }

    bool has_atomic(link::AtomicKind kind) const override
    {
        return network_.model_.rma_depth > 0 && SimulatedRma::has_atomic(kind);
    }

    bool post_atomic(PeerId peer, const link::AtomicOp& op, void* owner) override
    {
        return !refuses() && network_.rma_.post(rank_, static_cast<Rank>(peer), op, owner);
    }

    // A rank has one address, so a repair has nothing to change.
    link::Address address() const override { return {std::byte(rank_)}; }
    void set_address(PeerId, const link::Address&) override {}
    void cancel_bulk(PeerId, link::Listener&) override {}

    bool poll(link::Listener& listener) override
    {
        if (network_.on_poll) {
            network_.on_poll();
        }
        throw_if_failing();
        nic().connected.merge(nic().connecting);
        const bool has_sent = complete_sendings(listener);
        const bool has_read = complete_reads(listener);
        std::list<Delivery>& incoming = nic().incoming;
        std::list<Delivery> arrived;
        for (auto delivery = incoming.begin(); delivery != incoming.end();) {
            const auto current = delivery++;
            const bool is_delayed = network_.model_.is_lockstep && current->round == network_.round_;
            if (!is_delayed && current->delay-- == 0) {
                arrived.splice(arrived.end(), incoming, current);
            }
        }
        const bool any = has_sent || has_read || !arrived.empty();
        for (bool is_stopped = false; !arrived.empty() && !is_stopped; arrived.pop_front()) {
            deliver(arrived.front(), listener);
            is_stopped = listener.take_stop();
        }
        for (Delivery& left : arrived) {
            left.delay = 0;
        }
        incoming.splice(incoming.begin(), arrived);
        return any;
    }

private:
    Nic& nic() { return network_.nics_[rank_]; }
    bool refuses() { return network_.happens(network_.model_.refusal_percent); }

    void throw_if_failing()
    {
        if (nic().will_throw && network_.happens(30)) {
            nic().will_throw = false;
            fail("the link has failed");
        }
    }

    // A write lands at once, and its completion comes later. One with a stale key is lost.
    bool transmit(Rank to, link::Packet packet, std::optional<link::RemoteAddress> place = {})
    {
        EXPECT(std::ssize(packet) <= max_packet());
        throw_if_failing();
        if (refuses()) {
            return false;
        }
        nic().connected.insert(to);
        if (network_.loses(rank_, to)) {
            return true;
        }
        if (!place) {
            do {
                network_.inject(to, packet);
            } while (network_.happens(network_.model_.repeat_percent));
        } else if (auto& rings = network_.nics_[to].rings; rings.contains(place->key)) {
            EXPECT(place->address + packet.size() <= link::ReceiveRing::size);
            std::byte* start = rings.at(place->key).data() + place->address;
            std::ranges::copy(packet, start);
            network_.enqueue(to, {.bytes = {}, .in_ring = {start, packet.size()}});
            network_.ring_writes_++;
        }
        return true;
    }

    link::SendStatus post(PeerId peer, link::Packet head, link::Packet body, void* context,
                          std::optional<link::RemoteAddress> place = {})
    {
        EXPECT(head.data() >= attached_.data() &&
               head.data() + head.size() <= attached_.data() + attached_.size());
        std::vector<std::byte> bytes(head.begin(), head.end());
        bytes.insert(bytes.end(), body.begin(), body.end());
        const bool is_injected = body.empty() && std::ssize(head) <= network_.model_.max_injected;
        const auto to = static_cast<Rank>(peer);
        if ((!is_injected && context == nullptr) || !transmit(to, bytes, place)) {
            return link::SendStatus::refused;
        }
        if (is_injected) {
            return link::SendStatus::copied;
        }
        nic().sendings.push_back({to, head, body, std::move(bytes), context, network_.random_delay()});
        return link::SendStatus::in_flight;
    }

    bool complete_sendings(link::Listener& listener)
    {
        std::list<Sending>& sendings = nic().sendings;
        std::list<Sending> done;
        for (auto next = sendings.begin(); next != sendings.end();) {
            const auto sending = next++;
            if (!network_.nics_[sending->to].holds_sends && sending->delay-- == 0) {
                done.splice(done.end(), sendings, sending);
            }
        }
        for (const Sending& sending : done) {
            const std::byte* bytes = sending.bytes.data();
            EXPECT(std::memcmp(bytes, sending.head.data(), sending.head.size()) == 0);
            EXPECT(sending.body.empty() ||
                   std::memcmp(bytes + sending.head.size(), sending.body.data(), sending.body.size()) == 0);
            listener.on_sent(sending.context);
        }
        return !done.empty();
    }

    void send_unexpected(Rank to, link::BulkTag tag, std::span<const std::byte> memory, void* owner)
    {
        const auto [entry, is_new] = nic().unmatched.try_emplace({to, tag}, Unmatched{memory, owner, {}});
        EXPECT(is_new);
        if (Unmatched& send = entry->second; std::ssize(memory) <= 2 * max_packet()) {
            send.copy.assign(memory.begin(), memory.end());
            send.memory = send.copy;
            network_.enqueue(rank_, {0, send.copy, true, tag, std::exchange(send.owner, nullptr)});
        }
    }

    bool awaits_send(const Read& read) const
    {
        return read.is_tagged &&
               !network_.nics_[read.from].unmatched.contains({rank_, link::BulkTag(read.source.key)});
    }

    void take_unexpected(const Read& read)
    {
        const auto entry =
            network_.nics_[read.from].unmatched.extract({rank_, link::BulkTag(read.source.key)});
        const Unmatched& send = entry.mapped();
        EXPECT(send.memory.size() == read.memory.size());
        std::ranges::copy(send.memory, read.memory.begin());
        if (send.owner != nullptr) {
            network_.enqueue(read.from, {0, {send.memory.begin(), send.memory.end()}, true, {}, send.owner});
        }
    }

    void take_exposed(const Read& read)
    {
        const auto& exposed = network_.nics_[read.from].exposed;
        const auto region = exposed.find(read.source.key);
        if (region == exposed.end()) {
            EXPECT(network_.has_closed_any_);
            fail("a read has an invalid key");
        }
        EXPECT(read.source.address + read.memory.size() <= region->second.size());
        std::copy_n(region->second.data() + read.source.address, read.memory.size(), read.memory.data());
    }

    // In lockstep, a read takes one round to get there and one to come back.
    bool complete_reads(link::Listener& listener)
    {
        std::list<Read>& reads = nic().reads;
        std::list<Read> arrived;
        for (auto next = reads.begin(); next != reads.end();) {
            const auto read = next++;
            const bool is_delayed = network_.model_.is_lockstep && network_.round_ < read->round + 2;
            const bool is_cut = network_.loses(rank_, read->from) || network_.loses(read->from, rank_);
            if (!is_delayed && !is_cut && !awaits_send(*read) && read->delay-- == 0) {
                arrived.splice(arrived.end(), reads, read);
            }
        }
        for (const Read& read : arrived) {
            read.is_tagged ? take_unexpected(read) : take_exposed(read);
            listener.on_bulk_done(read.owner, std::ssize(read.memory));
        }
        return network_.rma_.poll(rank_, listener) || !arrived.empty() ||
               (network_.on_poll && network_.round_ % 16 >= 4);
    }

    void deliver(const Delivery& delivery, link::Listener& listener)
    {
        if (!delivery.in_ring.empty()) {
            listener.on_packet(delivery.in_ring);
        } else if (!delivery.is_bulk) {
            listener.on_packet(link::Packet(delivery.bytes).subspan(misalignment));
        } else if (delivery.sender != nullptr) {
            listener.on_bulk_done(delivery.sender, std::ssize(delivery.bytes));
        } else if (!nic().posted.contains(delivery.tag)) {
            EXPECT(network_.has_closed_any_);
        } else if (delivery.is_truncated) {
            std::ranges::fill(nic().posted.at(delivery.tag).memory, std::byte{0xee});
        } else {
            const auto posted = nic().posted.extract(delivery.tag);
            EXPECT(posted.mapped().memory.size() == delivery.bytes.size());
            std::copy(delivery.bytes.begin(), delivery.bytes.end(), posted.mapped().memory.begin());
            listener.on_bulk_done(posted.mapped().owner, std::ssize(delivery.bytes));
        }
    }

    SimulatedNetwork& network_;
    Rank rank_;
    std::vector<std::byte> packet_;
    std::span<const std::byte> attached_;
};

SimulatedNetwork::SimulatedNetwork(int ranks, const NetworkModel& model)
    : model_(model), random_(model.seed), nics_(ranks)
{
}

std::unique_ptr<link::Link> SimulatedNetwork::link_for(Rank rank)
{
    return std::make_unique<SimulatedLink>(*this, rank);
}

bool SimulatedNetwork::may_access(Rank rank, std::span<const std::byte> memory) const
{
    const auto is_inside = [&](std::span<const std::byte> part) {
        return part.data() >= memory.data() && part.data() < memory.data() + memory.size();
    };
    const Nic& nic = nics_[rank];
    return std::ranges::any_of(nic.posted,
                               [&](const auto& entry) { return is_inside(entry.second.memory); }) ||
           std::ranges::any_of(nic.reads, [&](const Read& read) { return is_inside(read.memory); }) ||
           std::ranges::any_of(nic.unmatched,
                               [&](const auto& entry) { return is_inside(entry.second.memory); }) ||
           std::ranges::any_of(nic.exposed, [&](const auto& entry) { return is_inside(entry.second); });
}

void SimulatedNetwork::inject(Rank to, link::Packet packet)
{
    std::vector<std::byte> bytes(misalignment + packet.size());
    std::ranges::copy(packet, bytes.begin() + misalignment);
    enqueue(to, {0, std::move(bytes), false, {}, nullptr});
}

void SimulatedNetwork::enqueue(Rank to, Delivery delivery)
{
    if (nics_[to].is_open) {
        delivery.delay = random_delay();
        delivery.round = round_;
        nics_[to].incoming.push_back(std::move(delivery));
    }
}

} // namespace moor::unit
