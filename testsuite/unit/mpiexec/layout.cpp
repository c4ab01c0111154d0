// From mpiexec's command line to each rank's host and program.
#include "mpiexec/layout.hpp"
#include "hosts/text_file.hpp"
#include "mpiexec/env_forwarding.hpp"
#include "testsuite/unit/unit.hpp"
#include "util/error.hpp"
#include "util/strings.hpp"

#include <random>

using namespace moor;

namespace {

mpiexec::Options options_of(std::string_view line, const os::Environment& environment = {})
{
    return mpiexec::read_options(hosts::split_words(line), environment);
}

mpiexec::Layout layout_of(std::string_view line, const mpiexec::LaunchContext& context = {"h"})
{
    return mpiexec::lay_out(options_of(line), context);
}

// The name of each rank's host, concatenated in rank order.
std::string hosts_of(std::string_view line, const mpiexec::LaunchContext& context = {"h"})
{
    const mpiexec::Layout layout = layout_of(line, context);
    std::vector<std::string> names(layout.size);
    for (const mpiexec::Host& host : layout.hosts) {
        for (const Rank rank : host.ranks) {
            names.at(rank) += host.name;
        }
    }
    return join(names, "");
}

mpiexec::LaunchContext with_file(std::string_view text)
{
    return {.own_name = "h", .file_hosts = hosts::parse_host_file(text, "hosts")};
}

} // namespace

TEST(ranks_fill_the_slots_in_order_and_wrap_round)
{
    EXPECT(hosts_of("x") == "h");
    EXPECT(hosts_of("-host a,b -n 5 x") == "ababa");
    EXPECT(hosts_of("-H a:2 -H b x") == "aab");
    EXPECT(hosts_of("-hosts a:2,b:3 -np 7 x") == "aabbbaa");
    EXPECT(hosts_of("x", with_file("a\nb\nb\na")) == "abba");
}

TEST(ranks_per_host_replace_the_slots_and_count_a_repeated_host_once)
{
    EXPECT(hosts_of("-ppn 2 x", with_file("a\na\na\nb")) == "aabb");
    EXPECT(hosts_of("-hosts a:4,b:4 -perhost 1 -n 3 x") == "aba");
    EXPECT(hosts_of("-hosts a,b --map-by ppr:3:node x") == "aaabbb");
    EXPECT(hosts_of("-ppn 3 x") == "hhh");
}

TEST(mapping_by_node_deals_the_ranks_out_within_the_slots)
{
    EXPECT(hosts_of("-hosts a:3,b,c:2 -map-by node -n 7 x") == "abcacaa");
    EXPECT(hosts_of("-hosts a,a,b,b --map-by=Node x") == "abab");
}

TEST(max_slots_holds_unless_the_user_oversubscribes)
{
    const mpiexec::LaunchContext limited = with_file("a slots=1 max_slots=2\nb slots=2 max_slots=5");
    EXPECT(hosts_of("-n 7 x", limited) == "abbabbb");
    EXPECT_CONTAINS(unit::error_of([&] { hosts_of("-n 8 x", limited); }), "no room for rank 7");
    EXPECT(hosts_of("--oversubscribe -n 8 x", limited) == "abbabbab");
}

TEST(a_later_program_goes_on_in_the_same_list_or_has_its_own)
{
    EXPECT(hosts_of("-hosts a,b,c -perhost 2 -n 3 x : -n 2 y : z") == "aabbcc");
    EXPECT(hosts_of("-hosts a,b -ppn 1 -n 1 x : -hosts a,b -ppn 1 -n 1 y") == "ab");
    EXPECT(hosts_of("-host b x : -host a:2,b y") == "baab");
    EXPECT(hosts_of("-host c x : -n 2 y", with_file("a\nb")) == "cab");

    const rpc::LaunchCommand command =
        layout_of("-gwdir /g -n 2 -env A 1 x -n 5 : -wdir /w -env=B=2 y").command;
    EXPECT(command.application_of(1) == 0 && command.application_of(2) == 1);
    EXPECT(command.programs[0].arguments == std::vector<std::string>{"x", "-n", "5"});
    EXPECT(command.programs[0].variables == os::Environment{"A=1"} && command.programs[0].folder == "/g");
    EXPECT(command.programs[1].variables == os::Environment{"B=2"} && command.programs[1].folder == "/w");
}

TEST(this_host_is_known_by_its_names_and_addresses_and_no_others)
{
    const mpiexec::LaunchContext here = {"w.1.test", {*IpAddress::parse("10.0.0.1/24")}};
    const mpiexec::Layout layout =
        layout_of("-host localhost,W.1.Test,w,127.0.1.1,10.0.0.1,w.2.test,10.0.0.2 x", here);
    EXPECT(layout.hosts.size() == 3 && layout.hosts[0].ranks.size() == 5);
    EXPECT(layout.hosts[0].is_here && !layout.hosts[1].is_here && !layout.hosts[2].is_here);
}

TEST(a_host_of_the_allocation_takes_slurms_name)
{
    const mpiexec::LaunchContext batch = {"box", {}, "n1", 1, {{"n1", 2}, {"n2", 2}}};
    EXPECT(hosts_of("x", batch) == "n1n1n2n2");
    const mpiexec::Layout layout = layout_of("-host N2,box,other x", batch);
    EXPECT(layout.hosts[0].name == "n2" && layout.hosts[1].name == "n1" && layout.hosts[1].is_here);
    EXPECT(layout.hosts[0].is_in_allocation && layout.hosts[1].is_in_allocation);
    EXPECT(!layout.hosts[2].is_in_allocation);
}

TEST(the_universe_is_the_slots_unless_the_user_says)
{
    EXPECT(layout_of("-hosts a:4,b:2,a -n 1 x").command.universe == 7);
    EXPECT(layout_of("-hosts a,b -ppn 4 -n 1 x").command.universe == 8);
    EXPECT(layout_of("-hosts a -n 3 x").command.universe == 3);
    EXPECT(layout_of("x", {.own_name = "h", .own_slots = 12}).command.universe == 12);
    EXPECT(options_of("x", {"MPIEXEC_UNIVERSE_SIZE=9"}).universe == 9);
    EXPECT(options_of("-usize 5 x", {"MPIEXEC_UNIVERSE_SIZE=9"}).universe == 5);
}

TEST(any_layout_gives_each_rank_one_host_and_each_full_pass_fills_the_slots)
{
    std::mt19937 random(5);
    for (int trial = 0; trial < 300; trial++) {
        std::string list;
        std::string slots;
        for (int entries = 1 + random() % 5; entries > 0; entries--) {
            const char host = static_cast<char>('a' + random() % 4);
            const std::size_t count = 1 + random() % 4;
            list += fmt::format("{}:{},", host, count);
            slots += std::string(count, host);
        }
        const std::size_t first = 1 + random() % slots.size();
        const char* mapping = random() % 2 == 0 ? "node" : "slot";
        const std::string placed = hosts_of(fmt::format("-hosts {} -map-by {} -n {} x : -n {} y", list,
                                                        mapping, first, 2 * slots.size() - first));
        EXPECT(placed.size() == 2 * slots.size() && placed.ends_with(placed.substr(0, slots.size())));
        EXPECT(std::is_permutation(slots.begin(), slots.end(), placed.begin()));
    }
}

TEST(bindings_are_read_in_hydras_and_open_mpis_spelling)
{
    const rpc::Binding hydra = options_of("-bind-to core:2 x").binding;
    EXPECT(hydra.mode == rpc::Binding::Mode::fixed && hydra.width == 2 && !hydra.spread);
    const rpc::Binding open = options_of("--map-by socket:PE=4 --bind-to hwthread x").binding;
    EXPECT(open.width == 4 && open.unit == plan::TopologyLevel::thread &&
           open.spread == plan::TopologyLevel::package);
    EXPECT(options_of("--map-by :OVERSUBSCRIBE x").oversubscribes);
}

TEST(another_host_keeps_what_describes_its_login_or_its_node)
{
    const os::Environment host = {"SSH_CLIENT=there", "A=there"};
    const os::Environment exported = {"SSH_CLIENT=here", "HOSTNAME=here", "A=here", "B=here"};
    EXPECT(mpiexec::merge_exports(host, exported, false) ==
           os::Environment{"SSH_CLIENT=there", "A=here", "B=here"});
    EXPECT(mpiexec::merge_exports(host, exported, true) ==
           os::Environment{"SSH_CLIENT=there", "A=there", "B=here"});
}
