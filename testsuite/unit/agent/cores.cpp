#include "agent/cpu_shares.hpp"
#include "testsuite/unit/unit.hpp"
#include "util/strings.hpp"

using namespace moor;

namespace {

using Mode = rpc::Binding::Mode;

// On two packages of two cores of two threads each, numbered as Linux does on x86.
std::string shares(std::size_t tasks, const rpc::Binding& binding)
{
    std::vector<CpuSet> cores(4);
    std::vector<CpuSet> packages(2);
    for (unsigned cpu = 0; cpu < 8; cpu++) {
        cores[cpu % 4].add(cpu);
        packages[cpu % 4 / 2].add(cpu);
    }
    std::vector<std::string> texts;
    for (const CpuSet& share :
         agent::share_cpus(binding.unit == plan::TopologyLevel::core ? cores : packages,
                           binding.spread ? packages : std::vector<CpuSet>(), tasks, binding)) {
        texts.push_back(share.empty() ? "any" : share.text());
    }
    return join(texts, " ");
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
    EXPECT(shares(3, {Mode::fixed, plan::TopologyLevel::core, 2}) == "0-1,4-5 2-3,6-7 0-1,4-5");
    EXPECT(shares(2, {Mode::fixed, plan::TopologyLevel::package}) == "0-1,4-5 2-3,6-7");
}

TEST(mapping_by_package_gives_consecutive_tasks_different_packages)
{
    EXPECT(shares(4, {Mode::fixed, plan::TopologyLevel::core, 1, plan::TopologyLevel::package}) ==
           "0,4 2,6 1,5 3,7");
    EXPECT(shares(3, {.spread = plan::TopologyLevel::package}) == "0,4 2-3,6-7 1,5");
}
