#include "testsuite/unit/support/simulated_link.hpp"

#include "testsuite/unit/unit.hpp"
#include "util/error.hpp"

#include <algorithm>
#include <utility>

namespace moor::unit {

class SimulatedNetwork::Port final : public link::Link {
public:
    Port(SimulatedNetwork& network, Rank rank) : network_(network), rank_(rank), draft_(max_packet())
    {
        EXPECT(!std::exchange(station().is_open, true));
    }

    ~Port() override
    {
        station().is_open = false;
        station().posted.clear();
        station().incoming.remove_if([](const Flight& flight) { return flight.sender != nullptr; });
        network_.has_closed_any_ = true;
    }

    Bytes max_packet() const override { return network_.weather_.max_packet; }
    Bytes max_bulk() const override { return network_.weather_.max_bulk; }
    std::byte* reserve() override { return refuses() ? nullptr : draft_.data(); }

    bool send(PeerId to, Bytes size) override
    {
        EXPECT(size <= max_packet());
        throw_if_spoilt();
        if (refuses()) {
            return false;
        }
        if (network_.loses(rank_, static_cast<Rank>(to))) {
            return true;
        }
        do {
            network_.inject(static_cast<Rank>(to), link::Packet(draft_.data(), size));
        } while (network_.happens(network_.weather_.repeat_percent));
        return true;
    }

    Bytes max_copied() const override { return network_.weather_.max_copied; }

    bool is_low_on_buffers() const override { return network_.happens(network_.weather_.refusal_percent); }

    bool send_gathered(PeerId to, Bytes size, link::Packet body, void* owner) override
    {
        EXPECT(size + std::ssize(body) <= max_packet());
        std::ranges::copy(body, draft_.begin() + size);
        if (!send(to, size + std::ssize(body))) {
            return false;
        }
        network_.launch(rank_, {0, {body.begin(), body.end()}, true, {}, owner});
        return true;
    }

    bool receive_bulk(PeerId, link::BulkTag cookie, std::span<std::byte> memory, void* owner) override
    {
        throw_if_spoilt();
        if (refuses() || std::ssize(memory) > network_.weather_.most_locked) {
            return false;
        }
        EXPECT(station().posted.emplace(cookie, Posted{memory, owner}).second);
        return true;
    }

    bool send_bulk(PeerId to, link::BulkTag cookie, std::span<const std::byte> memory, void* owner) override
    {
        EXPECT(std::ssize(memory) <= max_bulk());
        throw_if_spoilt();
        if (refuses()) {
            return false;
        }
        Flight flight = {0, {memory.begin(), memory.end()}, true, cookie, nullptr};
        flight.is_torn = network_.loses(rank_, static_cast<Rank>(to));
        network_.launch(static_cast<Rank>(to), flight);
        flight.sender = owner;
        network_.launch(rank_, std::move(flight));
        network_.bulk_transfers_++;
        return true;
    }

    bool poll(link::Listener& listener) override
    {
        throw_if_spoilt();
        std::list<Flight>& incoming = station().incoming;
        std::list<Flight> landed;
        for (auto flight = incoming.begin(); flight != incoming.end();) {
            const auto current = flight++;
            const bool is_held = network_.weather_.is_lockstep && current->round == network_.round_;
            if (!is_held && current->delay-- == 0) {
                landed.splice(landed.end(), incoming, current);
            }
        }
        for (const Flight& flight : landed) {
            land(flight, listener);
        }
        return !landed.empty();
    }

private:
    Station& station() { return network_.stations_[rank_]; }
    bool refuses() { return network_.happens(network_.weather_.refusal_percent); }

    void throw_if_spoilt()
    {
        if (station().is_spoilt && network_.happens(30)) {
            station().is_spoilt = false;
            fail("the link has failed");
        }
    }

    void land(const Flight& flight, link::Listener& listener)
    {
        if (!flight.is_bulk) {
            listener.on_packet(flight.bytes);
        } else if (flight.sender != nullptr) {
            listener.on_bulk_done(flight.sender, std::ssize(flight.bytes));
        } else if (!station().posted.contains(flight.cookie)) {
            EXPECT(network_.has_closed_any_);
        } else if (flight.is_torn) {
            std::ranges::fill(station().posted.at(flight.cookie).memory, std::byte{0xee});
        } else {
            const auto posted = station().posted.extract(flight.cookie);
            EXPECT(posted.mapped().memory.size() == flight.bytes.size());
            std::copy(flight.bytes.begin(), flight.bytes.end(), posted.mapped().memory.begin());
            listener.on_bulk_done(posted.mapped().owner, std::ssize(flight.bytes));
        }
    }

    SimulatedNetwork& network_;
    Rank rank_;
    std::vector<std::byte> draft_;
};

SimulatedNetwork::SimulatedNetwork(int ranks, const NetworkModel& weather)
    : weather_(weather), random_(weather.seed), stations_(ranks)
{
}

std::unique_ptr<link::Link> SimulatedNetwork::link_for(Rank rank)
{
    return std::make_unique<Port>(*this, rank);
}

bool SimulatedNetwork::may_write(Rank rank, std::span<const std::byte> memory) const
{
    return std::ranges::any_of(stations_[rank].posted, [&](const auto& entry) {
        const std::byte* start = entry.second.memory.data();
        return start >= memory.data() && start < memory.data() + memory.size();
    });
}

void SimulatedNetwork::inject(Rank to, link::Packet packet)
{
    launch(to, {0, {packet.begin(), packet.end()}, false, {}, nullptr});
}

void SimulatedNetwork::launch(Rank to, Flight flight)
{
    if (stations_[to].is_open) {
        flight.delay = static_cast<int>(random_() % (weather_.max_delay + 1));
        flight.round = round_;
        stations_[to].incoming.push_back(std::move(flight));
    }
}

} // namespace moor::unit
