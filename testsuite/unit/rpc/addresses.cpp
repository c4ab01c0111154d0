#include "os/port_lock.hpp"
#include "rpc/address_table.hpp"
#include "testsuite/unit/unit.hpp"

#include <map>
#include <random>

using namespace moor;
using namespace moor::os;
using namespace moor::rpc;

namespace {

bool any_port(std::uint16_t)
{
    return true;
}

// Port locks are machine-wide, and other tests may be running. No job is given these ports, and none is
// bound.
PortRange range_of_own(int size)
{
    const int first = 61000 + getpid() % 400 * 10;
    return {static_cast<std::uint16_t>(first), static_cast<std::uint16_t>(first + size - 1)};
}

} // namespace

TEST(an_address_table_gives_what_was_listed_and_nothing_else)
{
    std::mt19937 random(2);
    for (int trial = 0; trial < 100; trial++) {
        std::map<Rank, plan::FabricAddress> model;
        std::vector<RankAddress> addresses;
        for (int count = 0; count < trial; count++) {
            const RankAddress entry = {static_cast<Rank>(random() % 200),
                                       plan::FabricAddress(random() % 60, static_cast<std::byte>(random()))};
            if (model.emplace(entry.rank, entry.address).second) {
                addresses.push_back(entry);
            }
        }
        const Encoded image = encode_address_table(addresses);
        for (Rank rank = 0; rank < 200; rank++) {
            EXPECT(find_rank_address(image, rank) ==
                   (model.contains(rank) ? std::optional(model[rank]) : std::nullopt));
        }
    }
}

TEST(an_address_table_that_is_cut_short_is_refused)
{
    const Encoded image = encode_address_table({{3, plan::FabricAddress(16)}});
    for (std::size_t size = 0; size < image.size(); size++) {
        EXPECT_CONTAINS(unit::error_of([&] { find_rank_address(std::span(image).first(size), 3); }),
                        "damaged");
    }
}

TEST(a_port_stays_locked_for_as_long_as_its_holder_lives)
{
    const PortRange range = range_of_own(2);
    PortLocks first({range});
    EXPECT(first.lock_next(any_port) == range.first);
    {
        PortLocks second({range});
        EXPECT(second.lock_next(any_port) == range.last);
        EXPECT(PortLocks({range}).lock_next(any_port) == 0);
    }
    EXPECT(PortLocks({range}).lock_next(any_port) == range.last);
}

TEST(a_job_that_cannot_have_all_its_ports_keeps_none)
{
    const PortRange range = range_of_own(4);
    PortLocks greedy({range});
    EXPECT(greedy.lock_all(5, any_port).size() == 4);
    EXPECT(PortLocks({range}).lock_all(4, any_port).size() == 4);
}

TEST(a_port_that_is_in_use_is_passed_over_for_the_next_range)
{
    const PortRange range = range_of_own(10);
    PortLocks locks({{range.first, range.first}, {range.last, range.last}});
    EXPECT(locks.lock_next([&](std::uint16_t port) { return port != range.first; }) == range.last);
}

TEST(slurms_list_of_reserved_ports_is_read)
{
    EXPECT(parse_port_list("12000-12002,12007") == Ports{{12000, 12002}, {12007, 12007}});
    EXPECT(parse_port_list("").empty());
    EXPECT(parse_port_list("12000-,3").empty());
}
