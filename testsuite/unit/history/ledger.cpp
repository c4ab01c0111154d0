// How records become steps and rankings, and how those are shown.
#include "history/reports.hpp"
#include "testsuite/unit/history/records.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>

using namespace moor;
using namespace moor::history;

namespace {

History history_of(const std::vector<Record>& records, Window window = {})
{
    Ledger ledger(window);
    for (const Record& record : records) {
        ledger.add_line(format_record(record));
    }
    return ledger.take_history();
}

// "n2 ib0 3/4;" for three jobs and four steps.
std::string summary_of(const std::vector<Culprit>& culprits)
{
    std::string text;
    for (const Culprit& culprit : culprits) {
        text += fmt::format("{} {} {}/{};", culprit.node, culprit.port, culprit.jobs, culprit.steps);
    }
    return text;
}

Fault suspect(const std::string& node)
{
    return {Part::cable, node, "ib0", "is on a silent path", false};
}

} // namespace

TEST(the_cable_that_hurt_more_jobs_ranks_above_one_that_hurt_more_steps)
{
    std::vector<Record> records = {record_of(1, {unplugged("n5")}), record_of(2, {unplugged("n5")})};
    for (const char* step : {"0", "1", "2"}) {
        records.emplace_back(record_of(3, {unplugged("n2")})).step.step = step;
    }
    const History history = history_of(records);
    EXPECT(summary_of(history.cables) == "n5 ib0 2/2;n2 ib0 1/3;");
    EXPECT(history.jobs == 3 && history.steps.size() == 5);
}

TEST(a_fault_counts_for_its_part_and_for_those_that_contain_it)
{
    const History history =
        history_of({record_of(1, {unplugged("n1")}), record_of(2, {{Part::port, "n1", "ib1", "is down"}}),
                    record_of(3, {{Part::node, "n1", "", vanished}})});
    EXPECT(summary_of(history.cables) == "n1 ib0 1/1;");
    EXPECT(summary_of(history.ports) == "n1 ib0 1/1;n1 ib1 1/1;");
    EXPECT(summary_of(history.nodes) == "n1  3/3;");
}

TEST(a_step_counts_once_with_all_its_events_and_hubs)
{
    std::vector<Record> records(3, record_of(1, {unplugged("n2")}));
    records[1].id = "a spawned job's";
    records[2].time += 20;
    records[2].event = {EventKind::ended, "all is lost", {{Part::cable, "n2", "ib0", "has fallen silent"}}};
    const History history = history_of(records);
    EXPECT(summary_of(history.cables) == "n2 ib0 1/1;" && history.cables[0].ended_steps == 1);
    const Step& step = history.steps.at(0);
    EXPECT(step.events == std::set{EventKind::changed_rails, EventKind::ended});
    EXPECT(step.time == noon + 1 && step.event.cause == "all is lost" && step.event.network == "eno2");
}

TEST(jobs_outside_slurm_are_told_apart_by_their_hubs)
{
    std::vector<Record> records = {record_of(1, {unplugged("n2")}), record_of(2, {unplugged("n2")})};
    records[0].step = records[1].step = {};
    EXPECT(summary_of(history_of(records).cables) == "n2 ib0 2/2;");
}

TEST(suspects_are_not_blamed_and_the_peer_of_a_known_fault_is_cleared)
{
    std::vector<Record> records = {record_of(1, {suspect("n1"), suspect("n2")}),
                                   record_of(2, {suspect("n2"), suspect("n3")})};
    EXPECT(history_of(records).cables.empty() && history_of(records).nodes.empty());
    EXPECT(summary_of(history_of(records).suspects) == "n2 ib0 2/2;n1 ib0 1/1;n3 ib0 1/1;");

    records.push_back(record_of(3, {suspect("n4"), suspect("n2"), unplugged("n2")}));
    EXPECT(summary_of(history_of(records).cables) == "n2 ib0 1/1;");
    EXPECT(summary_of(history_of(records).suspects) == "n2 ib0 2/2;");
}

TEST(neither_a_lost_standby_nor_the_cable_of_a_crashed_node_is_ranked)
{
    std::vector<Record> records = {record_of(1, {unplugged("n1")}), record_of(2, {unplugged("n2")}),
                                   record_of(2, {{Part::node, "n2", "", vanished}})};
    records[0].event.kind = EventKind::lost_standby;
    const History history = history_of(records);
    EXPECT(history.cables.empty() && summary_of(history.nodes) == "n2  1/1;" && history.steps.size() == 2);
}

TEST(the_window_includes_its_start_and_excludes_its_end)
{
    const History history =
        history_of({record_of(1, {}), record_of(2, {}), record_of(3, {})}, {noon + 2, noon + 3});
    EXPECT(history.steps.size() == 1 && history.steps[0].step.job == "2");
}

TEST(the_order_and_repetition_of_lines_change_nothing)
{
    std::mt19937 random(3);
    std::vector<Record> records;
    for (int count = 0; count < 200; count++) {
        const std::string node = fmt::format("n{}", random() % 8);
        Record& record = records.emplace_back(
            record_of(random() % 30, {random() % 3 == 0 ? suspect(node) : unplugged(node)}));
        record.step.step = std::to_string(random() % 3);
        record.event.kind = static_cast<EventKind>(random() % 6);
        record.event.network = fmt::format("eth{}", random() % 3);
    }
    const std::string expected = history_json(history_of(records));
    for (int round = 0; round < 5; round++) {
        for (int copies = 0; copies < 50; copies++) {
            records.push_back(records[random() % records.size()]);
        }
        std::ranges::shuffle(records, random);
        EXPECT(history_json(history_of(records)) == expected);
    }
}

TEST(a_users_text_stays_text_in_the_table_and_in_prometheus_labels)
{
    Record record = record_of(1, {unplugged("a\"} 9\nb\\"), unplugged("a\"} 9\\nb\\")});
    record.step.name = "\x1b[2J\n  forged row";
    const History history = history_of({record});
    EXPECT_CONTAINS(history_text(history, "a log", 10), R"(\x1b[2J\n  forged row)");
    EXPECT(history.cables.size() == 1);
    EXPECT_CONTAINS(history_prometheus(history),
                    "\n"
                    R"(moor_history_cable_jobs{node="a\"} 9\\nb\\",port="ib0"} 1)"
                    "\n");
}
