// Channels joined by simulated rails, with a model of the hub, and clients that check all that they get.
#pragma once

#include "channel/channel.hpp"
#include "testsuite/unit/support/simulated_link.hpp"

#include <deque>
#include <functional>
#include <set>

namespace moor::unit {

class MultirailCluster;

// One rank. A large message has an RTS with an offer, as with an engine.
class CheckingClient final : public channel::Client {
    std::deque<channel::Peer> peers_; // must outlive the channel

public:
    CheckingClient(MultirailCluster& cluster, Rank rank, channel::Setup setup);

    void send(Rank to, Bytes size);
    void step();

    channel::Channel channel;
    int busy_until = 0;  // it is outside the library until that step
    long suspicions = 0; // how often the stall check has named a peer

private:
    // A buffer belongs to the channel until it is done, and is then overwritten.
    struct LargeMessage {
        Rank peer;
        bool is_inbound;
        std::uint32_t number;
        std::vector<std::byte> bytes;
        channel::OfferId offer;
    };

    channel::Peer& create_peer() override { return peers_.emplace_back(); }
    channel::PollAction on_packet(channel::Peer& from, channel::Kind kind, channel::Packet packet) override;
    channel::SendResult send_pending(channel::Peer&, channel::PendingSend&) override
    {
        return channel::SendResult::done;
    }
    void on_bulk_done(void* owner, Bytes size) override;
    void on_bulk_data(void* owner, Bytes offset, channel::Packet data) override;
    void on_fault(const std::exception&) override {}

    MultirailCluster& cluster_;
    Rank rank_;
    std::map<Rank, std::uint32_t> sent_;
    std::map<Rank, std::uint32_t> received_;
    std::list<LargeMessage> large_messages_;
};

class MultirailCluster {
public:
    static constexpr Duration step_time = std::chrono::milliseconds(50);

    struct Layout {
        int ranks = 2;
        int active_rails = 1;
        std::vector<NetworkModel> rails = {{}, {}}; // a single one needs no hub
        Bytes replay_limit = 32 * MiB;
        bool scatters = false; // every other large message is received through bounce buffers
    };

    explicit MultirailCluster(Layout layout);

    CheckingClient& operator[](Rank rank) { return *clients_[rank]; }
    SimulatedNetwork& rail(int number) { return rails_[number]; }
    int rail_count() const { return int(rails_.size()); }
    const Layout& layout() const { return layout_; }
    int now() const { return now_; }

    void after(int steps, std::function<void()> action) { events_.emplace(now_ + steps, std::move(action)); }
    void step();
    void run_for(int steps);

    // Until every message has arrived and every channel has drained. False if that does not happen.
    bool finish();

    // What the hub would do. A NIC port is not disabled if that would leave two ranks without a rail.
    void disable_port(Rank rank, int rail);
    void enable_port(Rank rank, int rail);

    long unfinished = 0; // sends and receives
    long given_up = 0;   // large messages, of which an engine would send the rest in packets
    int faults = 0;
    int losses = 0;
    int failing_opens = 0;
    std::uint32_t generation = 0;

private:
    class SimulatedRoutes;
    using NicPorts = std::set<std::pair<Rank, int>>;

    channel::Route route(const NicPorts& disabled, Rank one, Rank other) const;
    void begin_generation();

    Layout layout_;
    std::minstd_rand random_;
    std::deque<SimulatedNetwork> rails_;
    std::vector<SimulatedRoutes*> routes_;
    std::vector<std::unique_ptr<CheckingClient>> clients_;
    std::multimap<int, std::function<void()>> events_;
    NicPorts disabled_;
    int now_ = 0;
};

} // namespace moor::unit
