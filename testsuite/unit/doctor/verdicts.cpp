// Which nodes doctor names as faulty, on simulated measurements.
#include "doctor/analysis.hpp"
#include "doctor/pairing.hpp"
#include "doctor/speeds.hpp"
#include "testsuite/unit/unit.hpp"

#include <fmt/core.h>

#include <functional>
#include <numeric>
#include <random>
#include <set>

using namespace moor::doctor;

namespace {

using Fault = std::function<void(Measurement&)>;
using Names = std::vector<std::string>;

std::vector<std::uint32_t> numbers_below(std::uint32_t count)
{
    std::vector<std::uint32_t> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
}

// Up to seven rounds between the nodes n0, n1 and so on, each measurement up to a third off its best.
Report simulate(std::uint32_t count, const Fault& fault)
{
    std::minstd_rand random(count);
    Report report;
    Trial trial = {"verbs;ofi_rxm", "ib0", std::vector<TrialNic>(count, {"ib0 (mlx5_0:1)", 2044, 100'000})};
    for (std::uint32_t round = 0; round < std::min(7U, rounds_for_all(count)); round++) {
        for (const auto& [one, other] : pairs_in_round(numbers_below(count), round)) {
            for (const auto& [from, to] : {Pair(one, other), Pair(other, one)}) {
                trial.measurements.push_back({from, to, Outcome::measured, "", 1000 + random() % 500,
                                              12'000'000'000 - 2 * random(), 480, 0});
                fault(trial.measurements.back());
            }
        }
    }
    for (std::uint32_t node = 0; node < count; node++) {
        report.nodes.push_back({fmt::format("n{}", node)});
    }
    report.problems = merge_problems(analyse(trial, report.names()));
    report.trials = {trial};
    return report;
}

Fault at(std::uint32_t node, const Fault& fault)
{
    return [=](Measurement& one) { one.from == node || one.to == node ? fault(one) : void(); };
}

void silence(Measurement& one)
{
    one.outcome = Outcome::silent;
}

} // namespace

TEST(the_rounds_cover_every_pair_once_and_give_a_node_one_partner_at_a_time)
{
    for (std::uint32_t count = 0; count < 40; count++) {
        std::multiset<Pair> met;
        for (std::uint32_t round = 0; round < rounds_for_all(count); round++) {
            std::set<std::uint32_t> busy;
            for (const auto& [one, other] : pairs_in_round(numbers_below(count), round)) {
                EXPECT(busy.insert(one).second && busy.insert(other).second);
                met.insert(std::minmax(one, other));
            }
        }
        EXPECT(met.size() == count * (count - 1) / 2 &&
               std::set(met.begin(), met.end()).size() == met.size());
    }
}

TEST(one_bad_node_is_named_alone_wherever_it_is_and_whatever_its_fault)
{
    const std::pair<const char*, Fault> faults[] = {
        {"reach", silence},
        {"loss", [](Measurement& one) { one.lost = 9, one.bandwidth /= 20; }},
        {"speed", [](Measurement& one) { one.bandwidth /= 4; }},
        {"speed", [](Measurement& one) { one.latency *= 10; }},
    };
    for (const std::uint32_t count : {3, 4, 5, 8, 9, 33, 100}) {
        EXPECT(simulate(count, [](Measurement&) {}).problems.empty());
        for (std::uint32_t node = 0; node < count; node += 1 + count / 10) {
            for (const auto& [check, fault] : faults) {
                const Report report = simulate(count, at(node, fault));
                EXPECT(report.problems.size() == 1 && report.problems[0].check == check);
                EXPECT(report.problems[0].nodes == Names{fmt::format("n{}", node)});
            }
        }
    }
}

TEST(a_dead_node_does_not_hide_one_that_is_slow_in_one_direction)
{
    const Report report = simulate(4096, [](Measurement& one) {
        at(17, silence)(one);
        one.bandwidth /= one.to == 4000 ? 10 : 1;
    });
    EXPECT(as_line(report) == "2 faults on n[17,4000]: ib0 (mlx5_0:1) carries nothing with 7 of 7 partners");
    EXPECT_CONTAINS(report.problems.at(1).finding.seen,
                    "is slow: it receives 1.2 GB/s where most nodes reach");
    EXPECT_CONTAINS(as_text(report), "  n0     .................X......");
    EXPECT(dead_nodes(report.trials[0]) == std::vector<std::uint32_t>{17});
    EXPECT(pairs_to_retry(report.trials[0], 0) == std::vector{Pair(4000, 0)});
}

// Four measurements in five are disturbed and none is retried, so the verdict can only be nearly certain.
TEST(where_all_measurements_scatter_only_a_node_that_is_worse_than_bad_luck_is_slow)
{
    int right = 0;
    for (unsigned seed = 1; seed <= 1000; seed++) {
        std::mt19937 random(seed);
        const auto disturb = [&](Measurement& one) {
            const std::uint64_t factor = random() % 5 == 0 ? 1 : 5 + random() % 20;
            one.latency *= factor;
            one.bandwidth /= factor;
        };
        EXPECT(simulate(8, disturb).problems.empty());
        const Report report = simulate(8, [&](Measurement& one) {
            disturb(one);
            one.bandwidth = one.to == 3 ? 100'000'000 : one.bandwidth;
        });
        right += report.problems.size() == 1 && report.problems[0].nodes == Names{"n3"} ? 1 : 0;
    }
    EXPECT(right >= 980);
}

TEST(neither_of_two_nodes_is_called_slow)
{
    EXPECT(simulate(2, [](Measurement& one) { one.bandwidth /= one.to == 1 ? 10 : 1; }).problems.empty());
}

// After the first round, one node has had no partner, and each of the others is slow in one direction.
TEST(three_nodes_that_are_all_suspect_are_measured_again_before_one_is_called_slow)
{
    for (const bool is_lasting : {false, true}) {
        Trial trial = {"net", "ib0", std::vector<TrialNic>(3, {"ib0"})};
        const auto measure = [&](const std::vector<Pair>& pairs, bool is_slow) {
            for (const auto& [one, other] : pairs) {
                for (const auto& [from, to] : {Pair(one, other), Pair(other, one)}) {
                    trial.measurements.push_back(
                        {from, to, Outcome::measured, "", 1000, is_slow && to == 1 ? 1000U : 4000U});
                }
            }
        };
        const Names names = {"0", "1", "2"};
        measure({{1, 2}}, true);
        EXPECT(analyse(trial, names).empty());
        for (std::uint32_t attempt = 0; attempt < 12; attempt++) {
            measure(pairs_to_retry(trial, attempt), is_lasting);
        }
        EXPECT(best_speeds(trial)[0].latency != 0);
        const std::vector<Problem> problems = analyse(trial, names);
        EXPECT(is_lasting ? problems.size() == 1 && problems[0].nodes == Names{"1"} : problems.empty());
    }
}

TEST(a_fault_that_fits_no_single_node_is_attributed_to_all_that_could_cause_it)
{
    EXPECT(simulate(2, silence).problems.at(0).nodes == Names{"n0", "n1"});
    EXPECT(simulate(8, silence).problems.at(0).nodes.size() == 8);

    Report report = simulate(8, at(2, at(5, silence)));
    EXPECT(report.problems.size() == 1 && report.problems[0].nodes == Names{"n2", "n5"});

    Trial& trial = report.trials[0];
    EXPECT(pairs_to_retry(trial, 0) == std::vector{Pair(2, 5)});
    trial.measurements.insert(trial.measurements.end(), {{2, 5}, {5, 2}});
    trial.measurements.back().latency = trial.measurements.end()[-2].latency = 1000;
    EXPECT(analyse(trial, report.names()).empty());
}

TEST(a_healthy_node_that_has_met_only_dead_ones_is_tried_again_and_not_blamed)
{
    Trial trial = {"net", "ib0", std::vector<TrialNic>(8, {"ib0"})};
    const auto measure = [&](const std::vector<Pair>& pairs) {
        for (const auto& [one, other] : pairs) {
            const Outcome outcome = std::max(one, other) >= 5 ? Outcome::silent : Outcome::measured;
            trial.measurements.insert(trial.measurements.end(), {{one, other, outcome, "", 1000, 1000},
                                                                 {other, one, outcome, "", 1000, 1000}});
        }
    };
    measure({{4, 5}, {4, 6}, {4, 7}, {0, 1}, {2, 3}, {0, 5}, {1, 6}, {2, 7}});
    EXPECT(dead_nodes(trial).empty());
    for (std::uint32_t attempt = 0; attempt < 4; attempt++) {
        measure(pairs_to_retry(trial, attempt));
    }
    Names blamed;
    for (const Problem& problem : analyse(trial, Names{"0", "1", "2", "3", "4", "5", "6", "7"})) {
        blamed.insert(blamed.end(), problem.nodes.begin(), problem.nodes.end());
    }
    std::ranges::sort(blamed);
    EXPECT(blamed == Names{"5", "6", "7"});
}

TEST(bad_paths_beyond_those_that_are_named_still_count)
{
    std::set<Pair> bad;
    const Report report = simulate(40, [&](Measurement& one) {
        if ((one.from + one.to) % 39 == 0) {
            one.lost = 50;
            bad.insert(std::minmax(one.from, one.to));
        }
    });
    EXPECT(bad.size() > 8 && report.problems.size() == 9);
    EXPECT(report.problems.back().nodes.size() == 2 * (bad.size() - 8));
}

TEST(the_nodes_that_differ_from_most_are_named_together)
{
    std::vector<NodeReport> nodes;
    for (const char* version : {"2.1", "1.17", "1.17", "2.1", "1.17"}) {
        nodes.push_back({fmt::format("n{}", nodes.size()), {{"libfabric", version}, {"Moor", "1"}}});
    }
    const std::vector<Problem> problems = merge_problems(compare_facts(nodes));
    EXPECT(problems.size() == 1 && problems[0].nodes == Names{"n0", "n3"});
    EXPECT(problems[0].finding.seen == "libfabric: 2.1, where other nodes have 1.17");
}
