#include "hub/cancellation.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>

namespace moor::hub {
namespace {

// Counted from the latest death, because Slurm's signal takes longer to reach more nodes.
constexpr Duration further_deaths_timeout = std::chrono::milliseconds(500);

// Longer than sites let a job run between SIGTERM and SIGKILL. A job may also survive a signal.
constexpr Duration signal_valid_for = std::chrono::minutes(5);

constexpr const char* advice_on_cancellation = "\n  try: under Slurm, `sacct -X -j JOBID` shows which";

int fatal_signal_in(std::optional<int> wait_status)
{
    return wait_status && WIFSIGNALED(*wait_status) ? WTERMSIG(*wait_status) : 0;
}

bool asks_to_terminate(int number)
{
    return number == SIGTERM || number == SIGINT || number == SIGHUP || number == SIGQUIT;
}

} // namespace

void Cancellation::on_agent_joined(Rank ranks)
{
    nodes_++;
    ranks_ += ranks;
}

void Cancellation::on_launcher_signal(int number, Instant now)
{
    launcher_signal_ = {number, now};
}

void Cancellation::on_agent_signal(Rank first_rank, int number, Instant now)
{
    agent_signals_[first_rank] = {number, now};
}

void Cancellation::on_rank_died(Rank rank, std::optional<int> wait_status, Instant now)
{
    record_death(rank, wait_status, now);
    decide_or_wait(now);
}

void Cancellation::on_agent_lost(const std::vector<Rank>& ranks, Instant now)
{
    lost_nodes_++;
    for (const Rank rank : ranks) {
        record_death(rank, std::nullopt, now);
    }
    decide_or_wait(now);
}

void Cancellation::record_death(Rank rank, std::optional<int> wait_status, Instant now)
{
    if (deaths_.empty()) {
        earlier_signal_ = recent_signal(now);
    }
    std::optional<int>& known = deaths_[rank];
    known = known ? known : wait_status;
}

// A crash is always the rank's own fault. An exit may come from its handler for the step's signal.
void Cancellation::on_failure(Failure failure, Instant now)
{
    if (failure_) {
        return;
    }
    const int number = fatal_signal_in(failure.wait_status);
    const bool may_be_from_outside = !failure.wait_status || number == SIGKILL || asks_to_terminate(number) ||
                                     (number == 0 && (counts_late_signals_ || recent_signal(now)));
    failure_ = std::move(failure);
    if (!may_be_from_outside) {
        end_job();
        return;
    }
    is_pending_ = true;
    decide_or_wait(now);
}

bool Cancellation::awaits_late_signal() const
{
    return counts_late_signals_ && failure_->wait_status && WIFEXITED(*failure_->wait_status);
}

// If a job's only agent goes because the step is killed, srun ends meanwhile, and the hub with it.
void Cancellation::decide_or_wait(Instant now)
{
    if (!is_pending()) {
        return;
    }
    const bool are_all_gone = deaths_.size() == ranks_ && (nodes_ > 1 || lost_nodes_ == 0);
    const bool lacks_statuses = failure_->wait_status && lost_nodes_ == 0 && are_all_gone &&
                                std::ranges::any_of(deaths_, [](const auto& death) { return !death.second; });
    if (are_all_gone && !lacks_statuses && !awaits_late_signal()) {
        decide(now);
    } else {
        actions_.start_timer({Timer::Kind::further_deaths}, further_deaths_timeout);
    }
}

void Cancellation::decide(Instant now)
{
    is_pending_ = false;
    actions_.cancel_timer({Timer::Kind::further_deaths});
    failure_->text = explain(now);
    end_job();
}

void Cancellation::end_job()
{
    actions_.add(action::EndJob{failure_->text, failure_->status, failure_->status_is_known});
}

std::optional<int> Cancellation::recent_signal(Instant now) const
{
    const Instant oldest = now - signal_valid_for;
    if (launcher_signal_ && launcher_signal_->time > oldest) {
        return launcher_signal_->number;
    }
    const auto recent =
        std::ranges::find_if(agent_signals_, [&](const auto& entry) { return entry.second.time > oldest; });
    return recent != agent_signals_.end() ? std::optional(recent->second.number) : std::nullopt;
}

bool Cancellation::has_signalled_job(int number, Instant now) const
{
    const Instant oldest = now - signal_valid_for;
    const auto matches = [&](const SignalEvent& seen) { return seen.number == number && seen.time > oldest; };
    const std::size_t agents =
        std::ranges::count_if(agent_signals_, [&](const auto& entry) { return matches(entry.second); });
    const std::size_t ranks = std::ranges::count_if(
        deaths_, [&](const auto& death) { return fatal_signal_in(death.second) == number; });
    return (launcher_signal_ && matches(*launcher_signal_)) || 2 * agents > nodes_ ||
           (asks_to_terminate(number) && ranks > 1 && 2 * ranks > ranks_);
}

std::optional<std::string> Cancellation::explain_signal(int number, Instant now) const
{
    if (!has_signalled_job(number, now)) {
        return std::nullopt;
    }
    const std::string text =
        fmt::format("the job has been ended from outside, by signal {} ({})", number, strsignal(number));
    return number != SIGTERM
               ? text
               : fmt::format(
                     "{}\n  likely cause: it was cancelled or preempted, or has reached its time limit{}",
                     text, advice_on_cancellation);
}

// A signal that came later than the first death, and did not cause it, is the launcher's answer to that.
std::string Cancellation::explain(Instant now) const
{
    const int first = fatal_signal_in(failure_->wait_status);
    const std::optional<int> seen = awaits_late_signal() ? recent_signal(now) : earlier_signal_;
    const int number = asks_to_terminate(first) ? first : seen.value_or(0);
    if (const std::optional<std::string> text = explain_signal(number, now)) {
        return *text;
    }
    const bool may_all_be_killed = std::ranges::all_of(
        deaths_, [](const auto& death) { return !death.second || fatal_signal_in(death.second) == SIGKILL; });
    if (deaths_.size() < std::max<std::size_t>(ranks_, 2) || !may_all_be_killed ||
        (nodes_ == 1 && lost_nodes_ == 1)) {
        return failure_->text;
    }
    if (lost_nodes_ == 0 && first != SIGKILL) { // nobody has seen how they ended
        return "all ranks have ended without calling MPI_Finalize\n"
               "  likely cause: the job was cancelled or has reached its time limit, or the program has "
               "failed\n"
               "  try: read the launcher's messages";
    }
    return fmt::format("the job has been ended from outside: all its ranks were {} at once\n"
                       "  likely cause: it was cancelled or interrupted, or has run out of time or memory{}",
                       lost_nodes_ == 0 ? "killed" : "lost", advice_on_cancellation);
}

} // namespace moor::hub
