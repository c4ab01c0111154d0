// Channels on simulated rails and a simulated clock, with a model of the job around them. Each rank has a
// node of its own.
#pragma once

#include "testsuite/unit/channel/checking_client.hpp"
#include "testsuite/unit/channel/simulated_rail.hpp"

namespace moor::unit {

using Advice = channel::RailInfo::Advice;
using Outcome = channel::PathEvent::Outcome;

enum class Cut { both_ways, incoming, outgoing };

class MultirailCluster {
public:
    struct Layout {
        int ranks = 2;
        int active_rails = 1; // each of the others is a standby, in a tier of its own
        std::vector<RailModel> rails = {rdma_rail, rdma_rail};
        Bytes replay_limit = 32 * MiB;
        unsigned seed = 1;
        bool scatters = false;           // every other large message is received through bounce buffers
        Duration max_receive_delay = {}; // before a large message is matched
        Duration link_timeout = 60s;
        bool has_routes = true;
        bool has_stripe_rails = false; // active rails but the first carry packets only as a last resort
        int failing_opens = 0;         // at rank 0, after its first link

        // Each rank is then a job, and odd ranks number all rails but the first in reverse.
        bool has_separate_jobs = false;
    };

    // Direct signals take any rail that passes them.
    struct Signals {
        int loss_percent = 0; // the relay loses a quarter as many
        int repeat_percent = 0;
        Duration jitter = {};
        Duration relay_time = 50ms; // and up to as much again
        bool are_direct_blocked = false;
    };

    struct Counts {
        long unfinished = 0; // sends, receives and puts
        long given_up = 0;   // large messages, of which an engine would send the rest in packets
        long aborted_puts = 0;
        long failed_opens = 0;
        long relayed_signals = 0;
    };

    struct Report : channel::PathEvent {
        Rank rank;
    };

    explicit MultirailCluster(Layout layout);
    ~MultirailCluster();

    CheckingClient& operator[](Rank rank) { return *ranks_[rank].client; }
    SimulatedRail& rail(int number) { return rails_[number]; }
    Port& port_of(Rank rank, int rail); // on the NIC that is advised
    int rail_count() const { return int(rails_.size()); }
    const Layout& layout() const { return layout_; }
    Instant now() const { return timeline.now(); }

    // These throw an Error if a rule is broken, or if a channel gives up.
    void run_for(Duration time);
    bool run_until(const std::function<bool()>& is_done, Duration limit = 60s);
    bool finish(Duration limit = 60s); // until every message has arrived and every channel has drained

    // Has each rank send a small message to each other, and waits for them.
    void connect_all();

    // A rank that computes polls only when a path check is due, and one that is stopped not at all.
    void compute(Rank rank, Duration time);
    void stop(Rank rank, Duration time);

    // Runs `action` after the delay, or else once the rank neither computes nor is stopped.
    void in_program(Rank rank, Duration delay, std::function<void()> action);

    void cut(Rank rank, int rail, Duration time = 24h, Cut way = Cut::both_ways);

    // The hub's advice, which the rank takes at its next check.
    void advise(Rank rank, int rail, Advice advice, std::optional<int> nic = {});
    void fail_opens(Rank rank, int count) { ranks_[rank].failing_opens += count; }
    void inject_signal(Rank to, Encoded signal);

    std::uint32_t generation(Rank one, Rank other) { return (*this)[one].peer(other).stream.generation(); }
    int packet_rail(Rank one, Rank other)
    {
        return rail_of(one, (*this)[one].peer(other).stream.route().rail);
    }
    long repairs(); // of all pairs that have communicated
    long closings() const;
    long count_reports(Outcome outcome) const
    {
        return std::ranges::count(reports, outcome, &Report::outcome);
    }
    long unfinished_between(Rank one, Rank other) { return work_of(one, other).unfinished; }

    // A *pause* is a time in which a pair has unfinished work and finishes none, though both its ranks run,
    // and some rail is uncut at both. It begins anew with each fault, and when traffic first meets a
    // connection that has failed while idle.
    void on_new_fault();
    Duration longest_pause() const { return longest_pause_; }

    // For the clients.
    void on_begun(Rank from, Rank to);
    void on_finished(Rank from, Rank to);

    Timeline timeline;
    Signals signals;
    Counts counts;
    std::vector<Report> reports;
    std::function<void(Rank from, Rank to, const Encoded&)> on_signal; // as it is sent
    std::function<void(const Report&)> on_report;

private:
    class SimulatedRoutes;

    struct Process {
        std::vector<Rank> ranks; // by PeerId
        std::vector<channel::RailInfo> advice;
        bool has_new_advice = false;
        std::list<Encoded> signals;
        int failing_opens = 0;
        Instant wake_at = {};
        Instant computes_until = {};
        Instant stopped_until = {};
        bool is_awaited = false; // something waits for its program
        std::unique_ptr<CheckingClient> client;
    };

    struct Work {
        long unfinished = 0;
        Instant paused_at = {};
    };

    void start(Rank rank);
    int rail_of(Rank rank, std::size_t number) const; // by that rank's number, and the other way round too
    Work& work_of(Rank one, Rank other);
    Instant next_poll(const Process& process) const;
    void step(Instant limit);
    void poll(Process& process);
    void measure_pauses();
    void send_signal(Rank from, Rank to, channel::Routes::Way way, const Encoded& signal);

    Layout layout_;
    std::deque<SimulatedRail> rails_;
    std::vector<Process> ranks_;
    std::vector<Work> work_;
    Duration longest_pause_ = {};
};

} // namespace moor::unit
