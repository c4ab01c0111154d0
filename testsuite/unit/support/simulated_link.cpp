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
        nic().posted.clear();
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

    bool send_bulk(PeerId to, link::BulkTag tag, std::span<const std::byte> memory, void* owner) override
    {
        EXPECT(std::ssize(memory) <= max_bulk());
        throw_if_failing();
        if (refuses()) {
            return false;
        }
        Delivery delivery = {0, {memory.begin(), memory.end()}, true, tag, nullptr};
        delivery.is_truncated = network_.loses(rank_, static_cast<Rank>(to));
        network_.enqueue(static_cast<Rank>(to), delivery);
        delivery.sender = owner;
        network_.enqueue(rank_, std::move(delivery));
        network_.bulk_transfers_++;
        return true;
    }

    bool poll(link::Listener& listener) override
    {
        throw_if_failing();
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
        return !arrived.empty();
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

bool SimulatedNetwork::may_write(Rank rank, std::span<const std::byte> memory) const
{
    return std::ranges::any_of(nics_[rank].posted, [&](const auto& entry) {
        const std::byte* start = entry.second.memory.data();
        return start >= memory.data() && start < memory.data() + memory.size();
    });
}

void SimulatedNetwork::inject(Rank to, link::Packet packet)
{
    enqueue(to, {0, {packet.begin(), packet.end()}, false, {}, nullptr});
}

void SimulatedNetwork::enqueue(Rank to, Delivery delivery)
{
    if (nics_[to].is_open) {
        delivery.delay = static_cast<int>(random_() % (model_.max_delay + 1));
        delivery.round = round_;
        nics_[to].incoming.push_back(std::move(delivery));
    }
}

} // namespace moor::unit
