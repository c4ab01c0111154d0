#include "testsuite/unit/support/simulated_link.hpp"

#include "testsuite/unit/unit.hpp"
#include "util/error.hpp"

#include <algorithm>
#include <utility>

namespace moor::unit {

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
        nic().exposed.clear();
        nic().connected.clear();
        nic().incoming.remove_if([](const Delivery& delivery) { return delivery.sender != nullptr; });
        network_.has_closed_any_ = true;
    }

    Bytes max_packet() const override { return network_.model_.max_packet; }
    Bytes max_bulk() const override { return network_.model_.max_bulk; }
    std::byte* reserve() override { return refuses() ? nullptr : packet_.data(); }

    bool send(PeerId to, Bytes size) override
    {
        EXPECT(size <= max_packet());
        throw_if_failing();
        if (refuses()) {
            return false;
        }
        nic().connected.insert(static_cast<Rank>(to));
        if (network_.loses(rank_, static_cast<Rank>(to))) {
            return true;
        }
        do {
            network_.inject(static_cast<Rank>(to), link::Packet(packet_.data(), size));
        } while (network_.happens(network_.model_.repeat_percent));
        return true;
    }

    Bytes max_copied() const override { return network_.model_.max_copied; }

    bool is_low_on_buffers() const override { return network_.happens(network_.model_.refusal_percent); }

    bool send_gathered(PeerId to, Bytes size, link::Packet body, void* owner) override
    {
        EXPECT(size + std::ssize(body) <= max_packet());
        std::ranges::copy(body, packet_.begin() + size);
        if (!send(to, size + std::ssize(body))) {
            return false;
        }
        network_.enqueue(rank_, {0, {body.begin(), body.end()}, true, {}, owner});
        return true;
    }

    bool receive_bulk(PeerId, link::BulkTag tag, std::span<std::byte> memory, void* owner) override
    {
        throw_if_failing();
        if (refuses() || std::ssize(memory) > network_.model_.max_pinned) {
            return false;
        }
        EXPECT(nic().posted.emplace(tag, Posted{memory, owner}).second);
        return true;
    }

    void send_bulk(PeerId to, link::BulkTag tag, std::span<const std::byte> memory, void* owner) override
    {
        EXPECT(std::ssize(memory) <= max_bulk());
        throw_if_failing();
        Delivery delivery = {0, {memory.begin(), memory.end()}, true, tag, nullptr};
        delivery.is_truncated = network_.loses(rank_, static_cast<Rank>(to));
        network_.enqueue(static_cast<Rank>(to), delivery);
        delivery.sender = owner;
        network_.enqueue(rank_, std::move(delivery));
        network_.bulk_transfers_++;
    }

    std::optional<link::Exposure> expose(std::span<const std::byte> memory) override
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
                               void* owner) override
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

    bool poll(link::Listener& listener) override
    {
        if (network_.on_poll) {
            network_.on_poll();
        }
        throw_if_failing();
        nic().connected.merge(nic().connecting);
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
        for (const Delivery& delivery : arrived) {
            deliver(delivery, listener);
        }
        return has_read || !arrived.empty();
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

    // In lockstep, a read takes one round to get there and one to come back.
    bool complete_reads(link::Listener& listener)
    {
        std::list<Read>& reads = nic().reads;
        std::list<Read> arrived;
        for (auto next = reads.begin(); next != reads.end();) {
            const auto read = next++;
            const bool is_delayed = network_.model_.is_lockstep && network_.round_ < read->round + 2;
            const bool is_cut = network_.loses(rank_, read->from) || network_.loses(read->from, rank_);
            if (!is_delayed && !is_cut && read->delay-- == 0) {
                arrived.splice(arrived.end(), reads, read);
            }
        }
        for (const Read& read : arrived) {
            const auto& exposed = network_.nics_[read.from].exposed;
            const auto region = exposed.find(read.source.key);
            if (region == exposed.end()) {
                EXPECT(network_.has_closed_any_);
                fail("a read has an invalid key");
            }
            EXPECT(read.source.address + read.memory.size() <= region->second.size());
            std::copy_n(region->second.data() + read.source.address, read.memory.size(), read.memory.data());
            listener.on_bulk_done(read.owner, std::ssize(read.memory));
        }
        return network_.rma_.poll(rank_, listener) || !arrived.empty() || network_.on_poll;
    }

    void deliver(const Delivery& delivery, link::Listener& listener)
    {
        if (!delivery.is_bulk) {
            listener.on_packet(delivery.bytes);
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
           std::ranges::any_of(nic.exposed, [&](const auto& entry) { return is_inside(entry.second); });
}

void SimulatedNetwork::inject(Rank to, link::Packet packet)
{
    enqueue(to, {0, {packet.begin(), packet.end()}, false, {}, nullptr});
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
