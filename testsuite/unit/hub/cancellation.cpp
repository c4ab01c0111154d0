// Who is blamed, for each order in which a cancellation or a failure can reach the hub.
#include "hub/cancellation.hpp"

#include "testsuite/unit/hub/simulator.hpp"
#include "testsuite/unit/unit.hpp"

#include <sys/wait.h>

#include <csignal>

using namespace moor;
using namespace moor::hub;
using namespace moor::hub::test;
using namespace std::chrono_literals;

namespace {

// Two nodes of two ranks.
struct DyingJob : Simulator {
    std::optional<std::string> text;
    Cancellation cancellation{actions};

    DyingJob()
    {
        on_timer = [this](const Timer&) { cancellation.on_timer(now()); };
        cancellation.on_agent_joined(2);
        cancellation.on_agent_joined(2);
    }

    void end_ranks(std::initializer_list<Rank> ranks, int wait_status)
    {
        for (const Rank rank : ranks) {
            cancellation.on_rank_died(rank, wait_status, now());
            cancellation.on_failure({1, "rank " + std::to_string(rank), wait_status}, now());
        }
        wait({});
    }

    void lose_agent(Rank first)
    {
        cancellation.on_agent_lost({first, first + 1}, now());
        cancellation.on_failure({1, "agent of rank " + std::to_string(first)}, now());
    }

    void signal_agents()
    {
        cancellation.on_agent_signal(0, SIGTERM, now());
        cancellation.on_agent_signal(2, SIGTERM, now());
    }

    void wait(Duration time)
    {
        run_for(time);
        text = end ? std::optional(end->text) : std::nullopt;
    }

    std::string verdict()
    {
        wait(1min);
        return text.value();
    }
};

} // namespace

TEST(a_crash_or_an_early_exit_is_blamed_at_once)
{
    for (const int wait_status : {SIGSEGV, W_EXITCODE(3, 0)}) {
        DyingJob job;
        job.end_ranks({3}, wait_status);
        EXPECT(job.text == "rank 3");
    }
}

TEST(a_node_that_shuts_down_is_not_taken_for_a_cancellation)
{
    DyingJob job;
    job.cancellation.on_agent_signal(2, SIGTERM, job.now());
    job.end_ranks({3, 2}, SIGTERM);
    EXPECT(job.verdict() == "rank 3");
}

TEST(a_killed_rank_is_still_blamed_when_the_launcher_ends_the_others)
{
    DyingJob job;
    job.end_ranks({3}, SIGKILL);
    job.signal_agents();
    job.end_ranks({0, 1, 2}, SIGTERM);
    EXPECT(job.verdict() == "rank 3");
}

TEST(ranks_that_catch_or_outlast_the_steps_signal_are_not_blamed)
{
    for (const int wait_status : {W_EXITCODE(1, 0), SIGKILL}) {
        DyingJob job;
        job.signal_agents();
        job.end_ranks({1, 0, 2, 3}, wait_status);
        EXPECT_CONTAINS(job.verdict(), "ended from outside, by signal 15");
    }
}

TEST(under_mpiexec_a_rank_may_exit_before_its_agent_has_had_the_signal)
{
    DyingJob job;
    job.cancellation.count_late_signals();
    job.end_ranks({1, 0, 2, 3}, W_EXITCODE(3, 0));
    job.signal_agents();
    EXPECT_CONTAINS(job.verdict(), "ended from outside, by signal 15");

    DyingJob failing;
    failing.cancellation.count_late_signals();
    failing.end_ranks({1}, W_EXITCODE(3, 0));
    EXPECT(failing.verdict() == "rank 1");
}

TEST(no_node_is_blamed_when_all_agents_are_killed_with_their_ranks)
{
    DyingJob job;
    job.lose_agent(2);
    job.lose_agent(0);
    EXPECT_CONTAINS(job.verdict(), "ended from outside: all its ranks were lost at once");
}

TEST(a_killed_rank_is_named_half_a_second_after_the_latest_death)
{
    DyingJob job;
    job.end_ranks({3}, SIGKILL);
    job.wait(400ms);
    job.end_ranks({2}, SIGKILL);
    job.wait(499ms);
    EXPECT(!job.text && job.cancellation.is_pending());
    job.wait(1ms);
    EXPECT(job.text == "rank 3" && !job.cancellation.is_pending());
}

TEST(a_signal_that_the_job_has_survived_for_five_minutes_explains_nothing)
{
    DyingJob job;
    job.signal_agents();
    job.wait(5min);
    job.end_ranks({1}, W_EXITCODE(1, 0));
    EXPECT(job.text == "rank 1");
}
