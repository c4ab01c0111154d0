#include "channel/job_table.hpp"
#include "comm/group.hpp"
#include "testsuite/unit/unit.hpp"

#include <algorithm>
#include <numeric>
#include <random>

using namespace moor;
using namespace moor::comm;

TEST(a_group_maps_both_ways_however_irregular_it_is)
{
    constexpr int universe = 200;
    for (unsigned seed = 0; seed < 100; seed++) {
        std::minstd_rand random(seed + 1);
        std::vector<int> members(universe);
        std::iota(members.begin(), members.end(), 0);
        std::erase_if(members, [&](int member) { return member % (1 + seed % 3) != 0; });
        std::reverse(members.begin() + seed % 7, members.end());
        for (unsigned swaps = 0; swaps < seed / 3; swaps++) {
            std::swap(members[random() % members.size()], members[random() % members.size()]);
        }

        Group group;
        for (const int member : members) {
            group.append(PeerId(member));
        }
        EXPECT(group.size() == std::ssize(members));
        for (int peer = 0; peer < universe + 5; peer++) {
            const auto rank =
                static_cast<Rank>(std::find(members.begin(), members.end(), peer) - members.begin());
            EXPECT(group.rank_of(PeerId(peer)).value_or(group.size()) == rank);
            EXPECT(rank == group.size() || group.peer(rank) == PeerId(peer));
        }
    }
}

TEST(a_later_jobs_processes_get_the_next_indices)
{
    channel::JobTable jobs;
    jobs.add({JobId(10), 111, 4});
    EXPECT(jobs.add({JobId(20), 222, 3}) == PeerId(4));
    EXPECT(jobs.name_of(PeerId(3)) == ProcessName{JobId(10), 3});
    EXPECT(jobs.name_of(PeerId(4)) == ProcessName{JobId(20), 0});
    EXPECT(jobs.find({JobId(20), 2}) == PeerId(6));
    EXPECT(jobs.find_sender(222, 1) == PeerId(5));
    EXPECT(!jobs.find({JobId(20), 3}) && !jobs.find_sender(111, -1) && !jobs.find_sender(333, 0));
}
