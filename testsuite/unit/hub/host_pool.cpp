// Where the children of a spawn go.
#include "hub/host_pool.hpp"

#include "testsuite/unit/unit.hpp"
#include "util/error.hpp"
#include "util/strings.hpp"

using namespace moor;
using namespace moor::hub;
using namespace moor::rpc;

namespace {

// Two slots on each of three hosts. The parents take one on n1 and one on n2.
HostPool three_hosts()
{
    return {{{"n1", NodeId{0}, 1, 1}, {"n2", NodeId{1}, 1, 1}}, {{"n1", 2}, {"n2", 2}, {"n3", 1}, {"n3", 1}}};
}

spawn::SpawnJob spawn_from_n2(Rank count, spawn::PlacementKeys keys)
{
    spawn::SpawnJob spawn;
    spawn.programs = {{{"child"}, count}};
    spawn.placements = {std::move(keys)};
    spawn.root_node = "n2";
    return spawn;
}

// The children's hosts in the order of their ranks, or why they have none.
std::string hosts_for(Rank count, spawn::PlacementKeys keys, HostPool pool = three_hosts())
{
    try {
        const HostPool::Layout layout = pool.lay_out(spawn_from_n2(count, std::move(keys)));
        std::vector<std::string> names(layout.counts.at(0));
        for (const auto& [host, ranks] : layout.ranks) {
            for (const Rank rank : ranks) {
                names.at(rank) = pool[host].name;
            }
        }
        return join(names, " ");
    } catch (const Error& error) {
        return error.what();
    }
}

} // namespace

TEST(children_take_free_slots_from_the_roots_host_on_and_then_overfill_evenly)
{
    EXPECT(hosts_for(3, {}) == "n2 n1 n3");
    EXPECT(hosts_for(7, {}) == "n2 n2 n1 n1 n3 n3 n3");
    EXPECT(hosts_for(3, {.hosts = {{"N3.cluster"}, {"localhost"}}}) == "n2 n3 n3");
}

TEST(a_list_with_counts_is_followed_in_its_order_and_then_again)
{
    EXPECT(hosts_for(5, {.hosts = {{"n3", 2}, {"n1", 1}}, .follows_list = true}) == "n3 n3 n1 n3 n3");
    EXPECT(hosts_for(3, {.hosts = {{"n1"}, {"n3"}, {"n1"}}, .follows_list = true}) == "n1 n3 n1");
}

TEST(a_full_host_goes_without_when_a_list_has_more_slots_than_there_are_children)
{
    HostPool pool = three_hosts();
    const spawn::PlacementKeys keys = {.hosts = {{"n1"}, {"n3"}}, .follows_list = true};
    pool.occupy(pool.lay_out(spawn_from_n2(1, keys)).ranks);
    EXPECT(hosts_for(1, keys, pool) == "n3");
}

TEST(a_number_for_each_host_is_exact_and_is_a_limit)
{
    EXPECT(hosts_for(4, {.per_host = 2}) == "n2 n2 n1 n1");
    EXPECT(hosts_for(4, {.per_host = 1}).starts_with("its info keys leave room for only 3 of 4"));
}

TEST(mapping_and_numbering_by_host_are_independent)
{
    using Numbering = spawn::PlacementKeys::Numbering;
    EXPECT(hosts_for(5, {.maps_by_host = true, .numbering = Numbering::round_robin}) == "n2 n1 n3 n2 n3");
    EXPECT(hosts_for(5, {.maps_by_host = true, .numbering = Numbering::by_host}) == "n2 n2 n1 n3 n3");
    EXPECT(hosts_for(4, {.per_host = 2, .numbering = Numbering::round_robin}) == "n2 n1 n2 n1");
}

TEST(max_slots_counts_the_parents_too_unless_the_keys_allow_oversubscription)
{
    spawn::PlacementKeys keys = {.hosts = {{"n1", 2, 2}}, .follows_list = true};
    EXPECT(hosts_for(2, keys).starts_with("its info keys leave room for only 1 of 2"));
    keys.oversubscribes = true;
    EXPECT(hosts_for(2, keys) == "n1 n1");
}

TEST(a_new_host_serves_later_spawns_only_if_it_was_added_and_its_spawn_has_succeeded)
{
    HostPool pool = three_hosts();
    EXPECT(hosts_for(1, {.hosts = {{"n9"}}}).starts_with("the host n9 is not one of this job's"));
    const spawn::PlacementKeys named = {
        .hosts = {{"n8"}, {"n8"}}, .may_name_new_hosts = true, .soft_counts = {1, 2, 3}};
    EXPECT(hosts_for(3, named) == "n8 n8");
    pool.lay_out(spawn_from_n2(3, named));
    const HostPool::Layout layout = pool.lay_out(spawn_from_n2(1, {.added = {{"n9", 2}}}));
    EXPECT(hosts_for(5, {}, pool) == "n2 n2 n1 n3 n3");
    pool.make_default(layout.added);
    EXPECT(hosts_for(6, {}, pool) == "n2 n1 n3 n3 n9 n9");
}

TEST(slots_that_are_about_to_be_vacated_are_not_missing)
{
    HostPool pool = three_hosts();
    const spawn::SpawnJob spawn = spawn_from_n2(3, {});
    const HostPool::RanksByHost first = pool.lay_out(spawn).ranks;
    pool.occupy(first);
    EXPECT(pool.lay_out(spawn).missing_slots == 2 && pool.lay_out(spawn, first).missing_slots == 0);
}
