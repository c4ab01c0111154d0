#include "agent/spawner.hpp"
#include "plan/names.hpp"
#include "testsuite/unit/unit.hpp"

using namespace moor;

namespace {

using Mode = boot::Binding::Mode;

// On two packages of two cores of two threads each, numbered as Linux does on x86.
std::string shares(std::size_t tasks, const boot::Binding& binding)
{
    std::vector<plan::CpuSet> cores(4);
    std::vector<plan::CpuSet> packages(2);
    for (unsigned cpu = 0; cpu < 8; cpu++) {
        cores[cpu % 4].add(cpu);
        packages[cpu % 4 / 2].add(cpu);
    }
    std::vector<std::string> texts;
    for (const plan::CpuSet& share :
         agent::share_cpus(binding.unit == plan::Part::core ? cores : packages,
                           binding.spread ? packages : std::vector<plan::CpuSet>(), tasks, binding)) {
        texts.push_back(share.empty() ? "any" : share.text());
    }
    return plan::join(texts, " ");
}

} // namespace

TEST(tasks_share_out_whole_cores)
{
    EXPECT(shares(2, {}) == "0-1,4-5 2-3,6-7");
    EXPECT(shares(3, {}) == "0,4 1,5 2-3,6-7");
    EXPECT(shares(4, {}) == "0,4 1,5 2,6 3,7");
}

TEST(tasks_stay_unbound_when_there_are_too_few_cores_or_on_request)
{
    EXPECT(shares(5, {}) == "any any any any any");
    EXPECT(shares(2, {Mode::none}) == "any any");
}

TEST(binding_on_request_gives_each_task_its_width_and_wraps_round)
{
    EXPECT(shares(2, {Mode::fixed}) == "0,4 1,5");
    EXPECT(shares(5, {Mode::fixed}) == "0,4 1,5 2,6 3,7 0,4");
    EXPECT(shares(3, {Mode::fixed, plan::Part::core, 2}) == "0-1,4-5 2-3,6-7 0-1,4-5");
    EXPECT(shares(2, {Mode::fixed, plan::Part::package}) == "0-1,4-5 2-3,6-7");
}

TEST(mapping_by_package_gives_consecutive_tasks_different_packages)
{
    EXPECT(shares(4, {Mode::fixed, plan::Part::core, 1, plan::Part::package}) == "0,4 2,6 1,5 3,7");
    EXPECT(shares(3, {.spread = plan::Part::package}) == "0,4 2-3,6-7 1,5");
}
