// What the report of a hang makes of the ranks' states.
#include "diagnose/hang_report.hpp"
#include "testsuite/unit/unit.hpp"

#include <random>

using namespace moor;
using namespace moor::diagnose;
using namespace moor::rpc;

namespace {

RankState receiving_from(Rank peer, int tag = 1)
{
    return {0, Activity::blocked, "MPI_Recv", {{false, peer, false, tag, false, "world"}}, 1, {}, {}, true};
}

RankState in_collective(const char* call, Rank peer)
{
    return {0, Activity::blocked, call, {{false, peer, false, {}, true, "world"}}, 1, {}, {}, true};
}

// A hundred ranks to a node.
std::vector<NodeState> states_of(Rank size, const std::function<RankState(Rank)>& state_of)
{
    std::vector<NodeState> nodes;
    for (Rank rank = 0; rank < size; rank++) {
        if (rank % 100 == 0) {
            nodes.push_back({"n" + std::to_string(rank / 100 + 1)});
        }
        nodes.back().ranks.push_back(state_of(rank));
        nodes.back().ranks.back().rank = rank;
    }
    return nodes;
}

} // namespace

TEST(a_large_ring_folds_into_two_lines)
{
    const auto nodes = states_of(10'000, [](Rank rank) { return receiving_from((rank + 9'999) % 10'000); });
    EXPECT(describe_waits(nodes) ==
           "\n  rank 0 on n1              in MPI_Recv, from rank 9999, tag 1, on world"
           "\n  ranks 1-9999 on n[1-100]  in MPI_Recv, from its own rank - 1, tag 1, on world");
    EXPECT(find_cycle(nodes).size() == 10'000 && find_outlier_ranks(nodes).empty());
}

TEST(ranks_in_one_collective_are_no_cycle_and_one_in_another_is_odd)
{
    auto nodes = states_of(8, [](Rank rank) { return in_collective("MPI_Barrier", (rank + 1) % 8); });
    EXPECT(find_hints(nodes).empty());
    nodes[0].ranks[5].call = "MPI_Bcast";
    EXPECT(find_outlier_ranks(nodes) == std::vector{5});
    EXPECT(find_hints(nodes).at(0) == "the odd one out is rank 5 on n1, in MPI_Bcast, on world");
}

TEST(two_halves_have_no_odd_rank)
{
    EXPECT(find_outlier_ranks(states_of(8, [](Rank rank) { return receiving_from(0, rank % 2); })).empty());
}

TEST(a_cycle_is_found_exactly_when_some_rank_comes_back_to_itself)
{
    std::mt19937 random(1);
    for (int trial = 0; trial < 500; trial++) {
        const Rank size = 1 + random() % 12;
        std::vector<Rank> next(size);
        for (Rank& peer : next) {
            peer = random() % 3 == 0 ? PendingMessage::any_source : static_cast<Rank>(random() % size);
        }
        bool has_cycle = false;
        for (Rank start = 0; start < size; start++) {
            Rank rank = start;
            for (int step = 0; step < size && rank != PendingMessage::any_source; step++) {
                rank = next[rank];
            }
            has_cycle = has_cycle || rank != PendingMessage::any_source;
        }
        const auto cycle = find_cycle(states_of(size, [&](Rank rank) { return receiving_from(next[rank]); }));
        EXPECT(cycle.empty() != has_cycle);
        for (std::size_t index = 0; index < cycle.size(); index++) {
            EXPECT(next[cycle[index]] == cycle[(index + 1) % cycle.size()]);
        }
    }
}

TEST(a_report_stays_short_however_irregular_the_waits_are)
{
    const std::string text = describe_waits(
        states_of(5'000, [](Rank rank) { return receiving_from(rank * 7 % 5'000, rank % 999); }));
    EXPECT(text.size() < 4'000);
    EXPECT_CONTAINS(text, "in other waits");
}

TEST(a_job_is_hung_only_if_every_rank_is_stalled_on_its_own_job)
{
    auto nodes = states_of(4, [](Rank) { return receiving_from(0); });
    EXPECT(!find_hang(nodes).value().needs_other_jobs);
    nodes[0].ranks[3].pending[0].is_in_other_job = true;
    EXPECT(find_hang(nodes).value().needs_other_jobs);
    nodes[0].ranks[3].call = "MPI_Comm_accept";
    EXPECT(!find_hang(nodes));
    nodes[0].ranks[3] = {3, Activity::running};
    EXPECT(!find_hang(nodes));
}

TEST(jobs_hang_together_only_once_all_have_stayed_blocked_since_the_last_moved)
{
    const std::vector<JobTreeHangs::Job> jobs = {{0, "the parent"}, {7, "the child"}};
    JobTreeHangs hangs;
    const auto add = [&](std::uint64_t key, std::uint64_t packets) {
        return hangs.add(key, {packets}, jobs);
    };
    EXPECT(!add(0, 1) && !add(0, 1) && !add(7, 1) && !add(7, 1));
    EXPECT(!add(0, 2) && !add(0, 2));
    const std::string text = add(7, 1).value_or("");
    EXPECT_CONTAINS(text, "\n  in the parent:\n  in the child:");
    EXPECT(!add(0, 2) && !add(7, 1));
}

TEST(a_job_that_ends_may_have_woken_one_that_was_blocked)
{
    std::vector<JobTreeHangs::Job> jobs = {{0, "the parent"}, {7, "the child"}, {8, "its sister"}};
    JobTreeHangs hangs;
    const auto add = [&](std::uint64_t key) { return hangs.add(key, {1}, jobs); };
    EXPECT(!add(0) && !add(7) && !add(0) && !add(7));
    jobs.pop_back();
    hangs.forget(8);
    EXPECT(!add(0) && !add(0));
    EXPECT(add(7).has_value());
}
