// A job on a simulated network whose ranks make blocking calls. Each rank is a thread, but only one runs at a
// time, and it passes the turn on whenever it polls the network.
#pragma once

#include "rma/window.hpp"
#include "testsuite/unit/support/simulated_link.hpp"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

namespace moor::unit {

class WindowJob;

// Chooses one or two of a job's ranks, as the ends of a failed path.
inline bool is_chosen(unsigned seed, Rank rank, Rank size)
{
    return rank == static_cast<Rank>(seed % size) || rank == static_cast<Rank>(seed / 2 % size);
}

// One rank's view of a window of 64-bit words, all 0 at first.
class WindowMember {
public:
    static constexpr Count words = 1024;

    WindowMember(WindowJob& job, Rank own_rank, const rma::WindowArgs& args);

    void put(const std::int64_t& value, Rank target, Count index);
    void get(std::int64_t& value, Rank target, Count index);
    void fetch_and_op(datatype::Operation operation, std::int64_t operand, std::int64_t& old_value,
                      Rank target, Count index);
    void flush(Rank target) { window->flush(target, rma::Completion::remote); }

    std::int64_t* own() const { return reinterpret_cast<std::int64_t*>(window->segment(rank).base); }
    void barrier() { rma::barrier(comm_); }
    void wait_until(const std::function<bool()>& is_done) { engine.wait_until(is_done); }
    void pause(long rounds);
    void close();

    Rank rank;
    engine::Engine& engine;
    std::unique_ptr<rma::Window> window;

private:
    WindowJob& job_;
    comm::Comm comm_;
    std::vector<std::int64_t> memory_;
};

class WindowJob final : private engine::RuntimeHooks {
public:
    struct Options {
        std::vector<int> nodes = {0, 1}; // of each rank
        NetworkModel model = {};
        bool has_standby = false; // which has no RMA
        rma::WindowArgs args = {rma::Flavour::allocated};
    };

    // A network with atomics that delays, reorders and refuses.
    static NetworkModel with_atomics(unsigned seed);

    explicit WindowJob(Options options);

    // Creates the window, runs `body` at every rank, and frees the window. Fails the test if that hangs.
    void run(const std::function<void(WindowMember&)>& body);

    // For a rank that makes no MPI call meanwhile.
    void compute_until(const std::function<bool()>& is_done);

    // Each rank hears of it within a few rounds, at a time of its own.
    void fail_over_after(long rounds);

    // Runs `action` between two polls, unless the calling rank has left its `body` by then.
    void call_after(long rounds, std::function<void()> action);

    Rank size() const { return static_cast<Rank>(options_.nodes.size()); }
    long round() const { return round_; }
    engine::Engine& engine(Rank rank) { return *engines_[rank]; }
    engine::Context new_context(Rank rank);

private:
    class StandbyRoutes;

    struct Alarm {
        Rank rank;
        long round;
        std::function<void()> action;
    };

    void pass_turn();
    void wait_for_turn(Rank rank);

    NodeId node_of(PeerId peer) const override { return NodeId(options_.nodes[static_cast<Rank>(peer)]); }
    void report_stalled_path(PeerId, bool) override {}
    void check_alive() override {}
    Instant now() const override { return Instant(round_ * std::chrono::milliseconds(10)); }
    [[noreturn]] void fail_job(std::string_view reason) override;

    Options options_;
    SimulatedNetwork first_rail_;
    SimulatedNetwork standby_;
    std::vector<std::deque<Encoded>> signals_;
    std::vector<long> failover_rounds_;
    std::vector<std::unique_ptr<engine::Engine>> engines_;
    std::vector<engine::Context> contexts_;
    std::vector<std::size_t> contexts_used_;
    long round_ = 0;
    std::vector<Alarm> alarms_;

    std::mutex mutex_;
    std::deque<std::condition_variable> wakeups_;
    Rank turn_ = 0;
    Rank finished_ = 0;
};

} // namespace moor::unit
