// The messages of one probe round, with this test in the role of the agents.
#include "hub/probe_round.hpp"

#include "testsuite/unit/hub/simulator.hpp"
#include "testsuite/unit/unit.hpp"

using namespace moor;
using namespace moor::hub;
using namespace moor::hub::test;
using namespace std::chrono_literals;

namespace {

constexpr NodeId n1{0};
constexpr NodeId n2{1};
constexpr plan::Path n1_to_n2 = {n1, 0, n2, 0};
constexpr plan::Path n2_to_n1 = {n2, 0, n1, 0};

// Both directions between two nodes, with round ids 7 and 8.
struct TwoNodeRound : Simulator {
    JobLayout layout = layout_of(2);
    ProbeRound round{
        layout, {"net", {{n1, {{}}}, {n2, {{}}}}, {n1_to_n2, n2_to_n1}, 3s, false, 7, 20s}, actions};

    TwoNodeRound()
    {
        on_timer = [this](const Timer&) { round.on_timer(); };
        flush();
    }

    void answer(NodeId node, const rpc::Packet& packet)
    {
        round.receive(node, frame_of(packet));
        flush();
    }

    // A node's address is one byte that holds its id.
    void open_both(int round_id, Duration cpu_wait = {})
    {
        for (const NodeId node : {n1, n2}) {
            answer(node, rpc::EndpointsOpened{.round_id = round_id,
                                              .addresses = {{std::byte(plan::index_of(node))}},
                                              .cpu_wait = node == n1 ? cpu_wait : 0s});
        }
    }

    void pass_both(int round_id)
    {
        answer(n1, rpc::ProbeResult{round_id});
        answer(n2, rpc::ProbeResult{round_id});
    }
};

} // namespace

TEST(a_pair_of_nodes_is_probed_in_one_direction_at_a_time_with_fresh_endpoints)
{
    TwoNodeRound test;
    test.open_both(7);
    test.pass_both(7);
    EXPECT(!test.round.is_finished() && test.sent<rpc::OpenEndpoints>().at(3).round_id == 8);
    test.open_both(8);
    test.pass_both(8);

    const auto requests = test.sent<rpc::ProbeRequest>();
    EXPECT(requests.size() == 4 && requests[1].targets.empty() && requests[2].targets.empty());
    EXPECT(requests[0].targets.at(0).path == n1_to_n2 &&
           requests[0].targets[0].address.at(0) == std::byte{1});
    EXPECT(requests[3].targets.at(0).path == n2_to_n1 && requests[3].timeout == 3s);
    EXPECT(test.round.is_finished() && std::ranges::all_of(test.round.votes(), &plan::Vote::is_yes));
}

TEST(nothing_is_probed_if_a_trial_endpoint_fails)
{
    TwoNodeRound test;
    test.answer(n2,
                rpc::EndpointsOpened{.round_id = 7, .failure = plan::FailedTrial{}, .link_is_down = true});
    EXPECT(!test.round.is_finished());
    test.answer(n1, rpc::EndpointsOpened{7});
    EXPECT(test.round.is_finished() && test.round.found_link_down() &&
           test.sent<rpc::ProbeRequest>().empty());
    EXPECT(test.round.votes().at(0).is_yes() && test.round.votes().at(1).trial.has_value());
}

TEST(the_second_wave_is_short_once_a_probe_has_failed)
{
    TwoNodeRound test;
    test.open_both(7, 5s);
    test.answer(n1, rpc::ProbeResult{.round_id = 7, .failed_probes = {{n1_to_n2}}});
    test.answer(n2, rpc::ProbeResult{7});
    test.open_both(8);
    const rpc::ProbeRequest last = test.sent<rpc::ProbeRequest>().back();
    EXPECT(last.timeout == 300ms && last.extra_timeout == 0s);
    test.pass_both(8);
    EXPECT(test.round.votes().at(0).probes.size() == 1);
}

TEST(probes_get_twice_the_time_beyond_half_a_second_that_a_prober_waited_for_a_cpu_up_to_thirty_seconds)
{
    for (const auto& [wait, extra] :
         {std::pair(400ms, 0s), std::pair(2500ms, 4s), std::pair(60'000ms, 30s)}) {
        TwoNodeRound test;
        test.open_both(7, wait);
        EXPECT(test.sent<rpc::ProbeRequest>().at(1).extra_timeout == extra);
    }
}

TEST(answers_from_another_wave_and_repeated_ones_do_not_advance_a_round)
{
    TwoNodeRound test;
    test.open_both(6);
    EXPECT(test.sent<rpc::ProbeRequest>().empty());
    test.open_both(7);
    test.answer(n2, rpc::ProbeResult{7});
    test.answer(n2, rpc::ProbeResult{7, plan::FailedTrial{.detail = "Segmentation fault"}});
    EXPECT(!test.round.is_finished());
    test.answer(n1, rpc::ProbeResult{7});
    EXPECT(test.round.is_finished() && test.round.votes().at(1).trial.has_value());
}

TEST(a_silent_agent_is_named_after_two_minutes_and_is_still_waited_for)
{
    TwoNodeRound test;
    test.answer(n1, rpc::EndpointsOpened{7});
    test.run_for(1h);
    EXPECT(test.reports.size() == 1 && test.reports[0].time == 120s && !test.end);
    EXPECT_CONTAINS(test.reports[0].text, "still waiting for the job's agent on n2, after 120 s");
}

TEST(a_finished_round_leaves_no_timer_and_no_ack_timeout_behind)
{
    TwoNodeRound test;
    EXPECT(test.ack_timeouts.at(n1) == 20s && test.ack_timeouts.at(n2) == 20s);
    for (const int round_id : {7, 8}) {
        test.open_both(round_id);
        test.pass_both(round_id);
    }
    test.run_for(1h);
    EXPECT(test.reports.empty() && test.ack_timeouts.at(n1) == 0s && test.ack_timeouts.at(n2) == 0s);
}
