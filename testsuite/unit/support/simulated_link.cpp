#include "testsuite/unit/support/simulated_link.hpp"

#include "testsuite/unit/unit.hpp"

#include <algorithm>

namespace moor::unit {

class SimulatedNetwork::Port final : public link::Link {
public:
    Port(SimulatedNetwork& network, Rank rank) : network_(network), rank_(rank), draft_(max_packet()) {}

    Bytes max_packet() const override { return network_.weather_.max_packet; }
    Bytes max_bulk() const override { return network_.weather_.max_bulk; }
    std::byte* draft() override { return refuses() ? nullptr : draft_.data(); }

    bool send(PeerId to, Bytes size) override
    {
        EXPECT(size <= max_packet());
        if (refuses()) {
            return false;
        }
        do {
            network_.inject(static_cast<Rank>(to), link::Packet(draft_.data(), size));
        } while (network_.happens(network_.weather_.repeat_percent));
        return true;
    }

    bool receive_bulk(link::Cookie cookie, std::span<std::byte> memory, void* owner) override
    {
        if (refuses()) {
            return false;
        }
        EXPECT(station().posted.emplace(cookie, Posted{memory, owner}).second);
        return true;
    }

    bool send_bulk(PeerId to, link::Cookie cookie, std::span<const std::byte> memory, void* owner) override
    {
        EXPECT(std::ssize(memory) <= max_bulk());
        if (refuses()) {
            return false;
        }
        Flight flight = {0, {memory.begin(), memory.end()}, true, cookie, nullptr};
        network_.launch(static_cast<Rank>(to), flight);
        flight.sender = owner;
        network_.launch(rank_, std::move(flight));
        network_.bulk_transfers_++;
        return true;
    }

    bool poll(link::Listener& listener) override
    {
        std::list<Flight>& incoming = station().incoming;
        std::list<Flight> landed;
        for (auto flight = incoming.begin(); flight != incoming.end();) {
            const auto current = flight++;
            if (current->delay-- == 0) {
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

    void land(const Flight& flight, link::Listener& listener)
    {
        if (!flight.is_bulk) {
            listener.on_packet(flight.bytes);
        } else if (flight.sender != nullptr) {
            listener.on_bulk_done(flight.sender, std::ssize(flight.bytes));
        } else {
            const auto posted = station().posted.extract(flight.cookie);
            EXPECT(posted && posted.mapped().memory.size() == flight.bytes.size());
            std::copy(flight.bytes.begin(), flight.bytes.end(), posted.mapped().memory.begin());
            listener.on_bulk_done(posted.mapped().owner, std::ssize(flight.bytes));
        }
    }

    SimulatedNetwork& network_;
    Rank rank_;
    std::vector<std::byte> draft_;
};

SimulatedNetwork::SimulatedNetwork(int ranks, const Weather& weather)
    : weather_(weather), random_(weather.seed), stations_(ranks)
{
}

std::unique_ptr<link::Link> SimulatedNetwork::link_for(Rank rank)
{
    return std::make_unique<Port>(*this, rank);
}

void SimulatedNetwork::inject(Rank to, link::Packet packet)
{
    launch(to, {0, {packet.begin(), packet.end()}, false, {}, nullptr});
}

void SimulatedNetwork::launch(Rank to, Flight flight)
{
    if (!stations_[to].is_unplugged) {
        flight.delay = static_cast<int>(random_() % (weather_.max_delay + 1));
        stations_[to].incoming.push_back(std::move(flight));
    }
}

} // namespace moor::unit
