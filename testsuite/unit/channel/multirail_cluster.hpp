// Channels joined by simulated rails, with a model of the hub, and clients that check all that they get.
#pragma once

#include "channel/channel.hpp"
#include "testsuite/unit/support/simulated_link.hpp"

#include <functional>
#include <set>

namespace moor::unit {

class MultirailCluster;

// One rank. A large message is offered, asked for and then moved in bulk, as an engine would do it.
class CheckingClient final : public channel::Client {
public:
    CheckingClient(MultirailCluster& railway, Rank rank, channel::Setup setup);

    void send(Rank to, Bytes size);
    void step();

    channel::Channel channel;
    int busy_until = 0; // it is outside the library until that step

private:
    // A buffer belongs to the channel until it is done, and is then overwritten.
    struct Load {
        Rank peer;
        bool is_inbound;
        std::uint32_t number;
        std::vector<std::byte> bytes;
        link::BulkTag cookie = {};
        bool is_due = false; // to be given to the channel
    };

    bool on_packet(channel::Peer& from, channel::Kind kind, channel::Packet packet) override;
    bool on_room(channel::Peer&, channel::Outgoing&) override { return true; }
    void on_bulk_done(void* owner, Bytes size) override;
    void on_fault(const std::exception&) override {}
    void hand_over(Load& load);

    MultirailCluster& railway_;
    Rank rank_;
    std::map<Rank, std::uint32_t> sent_;
    std::map<Rank, std::uint32_t> received_;
    std::list<Load> loads_;
    std::uint64_t next_cookie_ = 1;
};

class MultirailCluster {
public:
    static constexpr Duration step_time = std::chrono::milliseconds(50);

    struct Layout {
        int ranks = 2;
        int active_rails = 1;
        std::vector<NetworkModel> rails = {{}, {}}; // a single one needs no hub
        Bytes most_kept = 32 * MiB;
    };

    explicit MultirailCluster(Layout layout);

    CheckingClient& operator[](Rank rank) { return *travellers_[rank]; }
    SimulatedNetwork& rail(int number) { return rails_[number]; }
    int rail_count() const { return int(rails_.size()); }
    int now() const { return now_; }

    void in(int steps, std::function<void()> action) { agenda_.emplace(now_ + steps, std::move(action)); }
    void step();

    // Until every message has arrived and every channel has settled. False if that does not happen.
    bool finish();

    // The hub's part. It never bars a port if that would leave two ranks without a rail.
    void bar(Rank rank, int rail);
    void take_back(Rank rank, int rail);

    long unfinished = 0; // ends of messages
    int faults = 0;
    int losses = 0;
    int failing_opens = 0;
    std::uint32_t epoch = 0;

private:
    class Signals;
    using Ports = std::set<std::pair<Rank, int>>;

    channel::Route route(const Ports& barred, Rank one, Rank other) const;
    void begin_epoch();

    Layout layout_;
    std::minstd_rand random_;
    std::deque<SimulatedNetwork> rails_;
    std::vector<Signals*> signals_;
    std::vector<std::unique_ptr<CheckingClient>> travellers_;
    std::multimap<int, std::function<void()>> agenda_;
    Ports barred_;
    int now_ = 0;
};

} // namespace moor::unit
