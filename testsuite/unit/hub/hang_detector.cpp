// When the hub asks the ranks what they wait for, and when it reports a hang.
#include "hub/hang_detector.hpp"

#include "testsuite/unit/hub/simulator.hpp"
#include "testsuite/unit/unit.hpp"

using namespace moor;
using namespace moor::hub;
using namespace moor::hub::test;
using namespace std::chrono_literals;

namespace {

// Two nodes with one rank each.
struct StallingJob : Simulator {
    JobLayout layout = layout_of(2, 1);
    HangDetector detector{layout, actions};

    StallingJob()
    {
        on_timer = [this](const Timer&) { detector.on_timer(); };
    }

    void stall(std::uint64_t packets, bool has_outage = false)
    {
        for (const NodeId node : layout.nodes()) {
            detector.on_stalled(node, {packets}, has_outage);
        }
        flush();
    }

    // That rank is in a receive from the other, or from a rank of another job.
    void answer(Rank rank, bool is_stalled = true, bool waits_for_other_job = false)
    {
        const rpc::PendingMessage receive = {false, 1 - rank, waits_for_other_job, 7, false, "world"};
        const rpc::RankState state = {rank,      rpc::Activity::blocked, "MPI_Recv", {receive}, 1, {}, 300s,
                                      is_stalled};
        detector.on_node_state(NodeId(rank), {layout.name_of(NodeId(rank)), {state}});
        flush();
    }

    std::size_t queries() const { return sent(rpc::Kind::query_rank_states).size(); }
};

} // namespace

TEST(no_rank_is_asked_until_every_node_has_stalled)
{
    StallingJob job;
    job.detector.on_stalled(NodeId{0}, {5}, false);
    job.detector.on_stalled(NodeId{0}, {5}, false);
    job.run_for(1h);
    EXPECT(job.queries() == 0);
}

TEST(a_hang_is_reported_once_and_again_only_after_the_job_has_moved)
{
    StallingJob job;
    for (const std::uint64_t packets : {5, 5, 5, 6}) {
        job.stall(packets);
        job.answer(0);
        job.answer(1);
        job.run_for(1min);
        EXPECT(job.hangs.size() == packets - 4 && job.queries() == packets - 4);
    }
    EXPECT(job.hangs[0].blocked_for == 300s && !job.end);
    EXPECT_CONTAINS(job.hangs[0].details, "a cycle, in which each rank waits for the next: 0 -> 1 -> 0");
}

TEST(a_job_that_waits_for_other_jobs_repeats_its_report_without_asking_again)
{
    StallingJob job;
    job.stall(5);
    job.answer(0);
    job.answer(1, true, true);
    job.stall(5);
    EXPECT(job.queries() == 1 && job.hangs.size() == 2 && job.hangs[1].needs_other_jobs);
}

TEST(there_is_no_hang_if_a_rank_has_moved_or_a_node_does_not_answer)
{
    StallingJob job;
    job.stall(5);
    job.answer(0);
    job.answer(1, false);
    job.stall(5);
    job.answer(0);
    job.run_for(1min);
    EXPECT(job.queries() == 2 && job.hangs.empty());
}

TEST(a_stall_during_a_network_outage_is_no_hang)
{
    StallingJob job;
    job.stall(5, true);
    EXPECT(job.queries() == 0);
}

TEST(status_requests_share_one_query_and_report_no_hang)
{
    StallingJob job;
    job.detector.on_status_request(NodeId{1});
    job.detector.on_status_request(std::nullopt);
    job.answer(0);
    job.answer(1);
    job.run_for(1min);
    EXPECT(job.queries() == 1 && job.hangs.empty());
    EXPECT(job.statuses.size() == 1 && job.statuses[0].requesters == std::set{NodeId{1}});
}

TEST(a_status_waits_four_seconds_for_a_node_and_then_lists_its_ranks_as_unknown)
{
    StallingJob job;
    job.detector.on_status_request(std::nullopt);
    job.answer(0);
    job.answer(0);
    job.run_for(3999ms);
    EXPECT(job.statuses.empty());
    job.run_for(1ms);
    const rpc::NodeState& silent = job.statuses.at(0).nodes.at(1);
    EXPECT(silent.name == "n2" && silent.ranks.at(0).rank == 1);
    EXPECT(silent.ranks[0].activity == rpc::Activity::unknown);
}
