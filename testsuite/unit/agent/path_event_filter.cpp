// Which of its ranks' reports about paths an agent passes to the hub.
#include "agent/path_event_filter.hpp"

#include "testsuite/unit/unit.hpp"

using namespace moor;
using namespace std::chrono_literals;

namespace {

rpc::PathEvent event_about(Rank rank, std::uint32_t peer, rpc::PathEvent::Outcome outcome)
{
    rpc::PathEvent event;
    event.rank = rank;
    event.peer_port = plan::NicPort{NodeId{peer}};
    event.outcome = outcome;
    return event;
}

} // namespace

TEST(the_same_report_from_many_ranks_passes_once_in_ten_seconds_or_after_new_advice)
{
    agent::PathEventFilter filter;
    const Instant start = {};
    for (Rank rank = 0; rank < 128; rank++) {
        EXPECT(filter.passes(event_about(rank, 1, rpc::PathEvent::Outcome::left), start + rank * 50ms) ==
               (rank == 0));
    }
    EXPECT(filter.passes(event_about(0, 1, rpc::PathEvent::Outcome::left), start + 11s));
    filter.forget_events();
    EXPECT(filter.passes(event_about(0, 1, rpc::PathEvent::Outcome::left), start + 11s));
}

TEST(a_flood_of_reports_is_cut_to_sixteen_a_second_and_hides_no_other_outcome)
{
    agent::PathEventFilter filter;
    const Instant start = {};
    int passed = 0;
    for (std::uint32_t peer = 1; peer < 2000; peer++) {
        passed +=
            filter.passes(event_about(0, peer, rpc::PathEvent::Outcome::reconnected), start + peer * 1ms) ? 1
                                                                                                          : 0;
    }
    EXPECT(passed == 2 * 16);
    EXPECT(filter.passes(event_about(0, 1, rpc::PathEvent::Outcome::left), start + 2s));
}
