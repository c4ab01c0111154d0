// Host files, host lists, config files' words, and the lists that launchers and batch systems give.
#include "client/pmi.hpp"
#include "hosts/host_list.hpp"
#include "hosts/text_file.hpp"
#include "testsuite/unit/unit.hpp"
#include "util/error.hpp"
#include "util/hostlist.hpp"

#include <random>
#include <set>

using namespace moor;
using hosts::HostList;

namespace {

HostList host_file(std::string_view text)
{
    return hosts::parse_host_file(text, "hosts");
}

std::string host_file_error(std::string_view text)
{
    return unit::error_of([&] { host_file(text); });
}

std::string any_of_these(std::mt19937& random, const std::vector<std::string>& choices)
{
    return choices[random() % choices.size()];
}

} // namespace

TEST(every_form_of_a_host_line_gives_its_slots)
{
    EXPECT(host_file("a\nb:4\nc slots=4 max_slots=8\nd max-slots=3\ne 2\na") ==
           HostList{{"a"}, {"b", 4}, {"c", 4, 8}, {"d", 3, 3}, {"e", 2}, {"a"}});
    EXPECT(host_file("n[08-10,7]:2") == HostList{{"n08", 2}, {"n09", 2}, {"n10", 2}, {"n7", 2}});
    EXPECT(host_file("r[1-2]n[1, 3]-ib") == HostList{{"r1n1-ib"}, {"r1n3-ib"}, {"r2n1-ib"}, {"r2n3-ib"}});
    EXPECT(host_file("10.0.0.1:2\nfd00::1\n[fd00::2]:3\nme@w.1.test") ==
           HostList{{"10.0.0.1", 2}, {"fd00::1"}, {"fd00::2", 3}, {"me@w.1.test"}});
    EXPECT(hosts::parse_host_list("a:2, b,n[1,2] c,") == HostList{{"a", 2}, {"b"}, {"n1"}, {"n2"}, {"c"}});
}

TEST(a_bad_host_line_is_named_with_its_number)
{
    EXPECT_CONTAINS(host_file_error("# hosts\r\n\r\na:none"),
                    "hosts:3: slots must be from 1 to 16384, not 'none'");
    EXPECT_CONTAINS(host_file_error("a\nb slot=2"), "hosts:2: 'slot=2' has no meaning");
    EXPECT_CONTAINS(host_file_error("a:2 slots=2"), "hosts:1: slots is given twice");
    EXPECT_CONTAINS(host_file_error("a slots=4 max_slots=2"), "more than max_slots=2");
    EXPECT_CONTAINS(host_file_error("n[5-1]"), "rising range");
    EXPECT_CONTAINS(host_file_error("n[1-5"), "not closed");
    EXPECT_CONTAINS(host_file_error("a:2:3"), "'a:2' is not a host name");
    EXPECT_CONTAINS(host_file_error("-v"), "'-v' is not a host name");
    EXPECT_CONTAINS(host_file_error("a;b"), "'a;b' is not a host name");
    EXPECT_CONTAINS(host_file_error("a\xc2\xa0"), "not ASCII");
    EXPECT_CONTAINS(host_file_error({"\xff\xfe"
                                     "a\0\n\0",
                                     6}),
                    "UTF-16");
    EXPECT_CONTAINS(host_file_error("# none\n"), "hosts names no host");
}

TEST(a_list_beyond_the_limit_is_refused_before_it_is_made)
{
    for (const char* text : {"n[1-2000000000]", "a[1-2000]b[1-2000]", "n[1-100]:16000"}) {
        EXPECT_CONTAINS(host_file_error(text), "more than 1048576 slots");
    }
}

TEST(a_host_file_means_the_same_however_it_was_saved)
{
    std::mt19937 random(1);
    for (int trial = 0; trial < 500; trial++) {
        const auto space = [&] { return any_of_these(random, {"", "", " ", "\t", "  "}); };
        const std::string line_end = any_of_these(random, {"\n", "\r\n", "\r"});
        std::string text = any_of_these(random, {"", "\xef\xbb\xbf"});
        HostList hosts(1 + random() % 6);
        for (hosts::Slots& slots : hosts) {
            slots = {fmt::format("w.{}.test", random() % 3), static_cast<Rank>(1 + random() % 9)};
            text += any_of_these(random, {"", line_end, "# a:1" + line_end});
            text.append(line_end).append(space()).append(slots.host);
            text += space() + any_of_these(random, {":", " slots=", "\tSlots =", " "}) + space();
            text += std::to_string(slots.count) + space() + any_of_these(random, {"", "#x", " # b slots=2"});
        }
        EXPECT(host_file(text + any_of_these(random, {"", line_end})) == hosts);
    }
}

TEST(folded_names_unfold_to_the_same_hosts)
{
    std::mt19937 random(2);
    for (int trial = 0; trial < 300; trial++) {
        std::set<std::string> names;
        for (int count = 1 + random() % 20; count > 0; count--) {
            names.insert(fmt::format("{}{:0{}}", any_of_these(random, {"n", "gpu-"}), random() % 15,
                                     1 + random() % 3));
        }
        std::multiset<std::string> unfolded;
        for (const hosts::Slots& slots :
             hosts::parse_host_list(fold_names(std::vector(names.begin(), names.end())))) {
            unfolded.insert(slots.host);
        }
        EXPECT(std::ranges::equal(names, unfolded));
    }
}

TEST(any_text_gives_usable_hosts_or_an_error)
{
    std::mt19937 random(3);
    int accepted = 0;
    for (int trial = 0; trial < 5000; trial++) {
        std::string text;
        for (int count = random() % 8; count > 0; count--) {
            text += any_of_these(
                random, {"n", "n", "1", "2", "[", "]", "-", ",", ":", " ", "\n", "=", "slots=", "$"});
        }
        try {
            for (const hosts::Slots& slots : host_file(text)) {
                EXPECT(slots.count > 0 && !slots.host.empty() && slots.host[0] != '-');
                EXPECT(slots.host.find_first_of("[], \n=$") == std::string::npos);
                accepted++;
            }
        } catch (const Error& error) {
            EXPECT(std::string_view(error.what()).starts_with("hosts"));
        }
    }
    EXPECT(accepted > 500);
}

TEST(quoted_words_of_a_config_file_come_back_as_they_were)
{
    EXPECT(hosts::split_words(R"( a"b c"d '' x#y "\$\n" # z)") ==
           std::vector<std::string>{"ab cd", "", "x#y", "$\\n"});
    EXPECT_CONTAINS(unit::error_of([] { hosts::split_words("it's"); }), "a ' is not closed");

    std::mt19937 random(4);
    for (int trial = 0; trial < 1000; trial++) {
        std::vector<std::string> words(random() % 5);
        std::string line;
        for (std::string& word : words) {
            line += any_of_these(random, {" ''", "\t\"\""});
            for (int count = random() % 5; count > 0; count--) {
                const std::string character = any_of_these(random, {"a", " ", "#", "$", "\\", "'", "\""});
                word += character;
                line += random() % 2 == 0  ? "\\" + character
                        : character == "'" ? "\"'\""
                                           : "'" + character + "'";
            }
        }
        EXPECT(hosts::split_words(line) == words);
    }
}

TEST(pmis_process_mapping_repeats_until_all_ranks_are_placed)
{
    using Ranks = std::vector<Rank>;
    EXPECT(client::ranks_on_same_node(2, 4, "(vector,(0,2,2))") == Ranks{2, 3});
    EXPECT(client::ranks_on_same_node(1, 6, "(vector,(0,2,1))") == Ranks{1, 3, 5});
    EXPECT(client::ranks_on_same_node(0, 7, "(vector,(0,1,2),(1,2,1),(0,1,1))") == Ranks{0, 1, 4, 5, 6});
    EXPECT(client::ranks_on_same_node(1, 2, "(vector,(0,2000000000,2000000000))") == Ranks{0, 1});
    for (const char* mapping : {"", "(vector)", "(vector,(0,2))", "(vector,(0,2,0))", "(other,(0,1,1))"}) {
        EXPECT_CONTAINS(unit::error_of([&] { client::ranks_on_same_node(0, 2, mapping); }),
                        "the launcher's PMI gives");
    }
}

TEST(pmis_process_mapping_may_have_single_nodes_and_repeated_blocks)
{
    using Ranks = std::vector<Rank>;
    EXPECT(client::ranks_on_same_node(0, 3, "(vector,(0,2,1),0)") == Ranks{0, 2});
    EXPECT(client::ranks_on_same_node(2, 3, "(vector,(0,1,2),1)") == Ranks{2});
    EXPECT(client::ranks_on_same_node(3, 8, "(vector,1,[(0,1,2),1]x2,0)") == Ranks{0, 3, 6});
    EXPECT(client::ranks_on_same_node(1, 4, "(vector,[(0,2,1)]x2000000000)") == Ranks{1, 3});
    for (const char* mapping : {"(vector,[0,1])", "(vector,[0]x0)", "(vector,[[0]x2]x2)", "(vector,0,)"}) {
        EXPECT_CONTAINS(unit::error_of([&] { client::ranks_on_same_node(0, 2, mapping); }),
                        "the launcher's PMI gives");
    }
}
