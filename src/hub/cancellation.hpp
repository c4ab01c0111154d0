// Distinguishes a job that is ended from outside from one in which a rank or a node has failed.
//
// Slurm does not say that it cancels a step or that the time is up: it signals every process, and one of them
// is the first to die. So the hub waits a moment before it blames that one, to see whether the others follow.
#pragma once

#include "hub/actions.hpp"
#include "util/clock.hpp"
#include "util/ids.hpp"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace moor::hub {

class Cancellation {
public:
    // A reason to end the job, which blames a rank or a node.
    struct Failure {
        int status = 1;
        std::string text;
        std::optional<int> wait_status = {}; // of the task, if it is known
        bool status_is_known = true;
    };

    // The one result is an action::EndJob for the first failure. Its text is replaced if the job was ended
    // from outside.
    explicit Cancellation(Actions& actions) : actions_(actions) {}

    // For mpiexec in a Slurm job. A rank may catch Slurm's signal and exit before its agent has had it too.
    // srun may itself answer an exit with that signal, so under srun only a signal that came before the exit
    // counts.
    void count_late_signals() { counts_late_signals_ = true; }

    void on_agent_joined(Rank ranks);
    void on_launcher_signal(int number, Instant now);
    void on_agent_signal(Rank first_rank, int number, Instant now);
    void on_rank_died(Rank rank, std::optional<int> wait_status, Instant now);
    void on_agent_lost(const std::vector<Rank>& ranks, Instant now);

    void on_failure(Failure failure, Instant now);

    // Timer::Kind::further_deaths has expired.
    void on_timer(Instant now) { decide(now); }

    // A failure is waiting for that timer.
    bool is_pending() const { return is_pending_; }

    // The message for the job, if the launcher, most agents or most ranks have had this signal.
    std::optional<std::string> explain_signal(int number, Instant now) const;

private:
    struct SignalEvent {
        int number = 0;
        Instant time;
    };

    void record_death(Rank rank, std::optional<int> wait_status, Instant now);
    bool awaits_late_signal() const;
    void decide_or_wait(Instant now);
    void decide(Instant now);
    void end_job();
    std::optional<int> recent_signal(Instant now) const;
    bool has_signalled_job(int number, Instant now) const;
    std::string explain(Instant now) const;

    Actions& actions_;
    bool counts_late_signals_ = false;
    std::size_t nodes_ = 0;
    std::size_t ranks_ = 0;
    std::size_t lost_nodes_ = 0;
    std::optional<SignalEvent> launcher_signal_;
    std::map<Rank, SignalEvent> agent_signals_; // by the node's first rank
    std::map<Rank, std::optional<int>> deaths_; // with the wait status
    std::optional<int> earlier_signal_;         // the one that came before the first death
    std::optional<Failure> failure_;
    bool is_pending_ = false;
};

} // namespace moor::hub
