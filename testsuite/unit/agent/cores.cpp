#include "agent/spawner.hpp"
#include "plan/names.hpp"
#include "testsuite/unit/unit.hpp"

using namespace moor;

namespace {

// On four cores of two threads each, numbered as Linux does on x86.
std::string shares(std::size_t tasks, boot::Binding binding)
{
    std::vector<plan::CpuSet> cores(4);
    for (unsigned cpu = 0; cpu < 8; cpu++) {
        cores[cpu % 4].add(cpu);
    }
    std::vector<std::string> texts;
    for (const plan::CpuSet& share : agent::share_cores(cores, tasks, binding)) {
        texts.push_back(share.empty() ? "any" : share.text());
    }
    return plan::join(texts, " ");
}

} // namespace

TEST(tasks_share_out_whole_cores)
{
    EXPECT(shares(2, boot::Binding::automatic) == "0-1,4-5 2-3,6-7");
    EXPECT(shares(3, boot::Binding::automatic) == "0,4 1,5 2-3,6-7");
    EXPECT(shares(4, boot::Binding::automatic) == "0,4 1,5 2,6 3,7");
}

TEST(tasks_stay_unbound_when_there_are_too_few_cores_or_on_request)
{
    EXPECT(shares(5, boot::Binding::automatic) == "any any any any any");
    EXPECT(shares(2, boot::Binding::none) == "any any");
}

TEST(binding_to_cores_on_request_gives_one_each_and_wraps_round)
{
    EXPECT(shares(2, boot::Binding::core) == "0,4 1,5");
    EXPECT(shares(5, boot::Binding::core) == "0,4 1,5 2,6 3,7 0,4");
}
