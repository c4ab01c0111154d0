// How many lines a step leaves in the system log.
#include "hub/step_log.hpp"

#include "history/record_line.hpp"
#include "testsuite/unit/hub/simulator.hpp"
#include "testsuite/unit/unit.hpp"

using namespace moor;
using namespace moor::hub;
using history::EventKind;

namespace {

struct LoggedStep {
    std::vector<history::Record> records;
    StepLog log{[this](std::string_view line) { records.push_back(history::parse_record(line).value()); }};

    void add(EventKind kind, int node)
    {
        log.add(
            {"12", "3", "ann", "ocean"}, test::layout_of(100),
            {kind, "a cause", {{history::Part::cable, "n" + std::to_string(node), "ib0", "has no carrier"}}});
    }
};

} // namespace

TEST(a_cable_that_flaps_all_day_costs_one_line)
{
    LoggedStep step;
    for (int flap = 0; flap < 1000; flap++) {
        step.add(EventKind::changed_rails, 2);
    }
    EXPECT(step.records.size() == 1);
    EXPECT(step.records[0].nodes == "n[1-100]" && step.records[0].node_count == 100);
    EXPECT(step.records[0].step == slurm::StepIdentity{"12", "3", "ann", "ocean"});
}

TEST(a_steps_lines_are_limited_but_its_end_is_always_written)
{
    LoggedStep step;
    for (int node = 1; node <= 100; node++) {
        step.add(EventKind::changed_rails, node);
    }
    step.add(EventKind::ended, 1);
    EXPECT(step.records.size() == StepLog::max_lines + 1 &&
           step.records.back().event.kind == EventKind::ended);
    EXPECT(step.records.front().id == step.records.back().id);
}
