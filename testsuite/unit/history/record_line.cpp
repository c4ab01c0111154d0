// A record survives the system log, whatever it holds and whatever the logger does to its line.
#include "testsuite/unit/history/records.hpp"
#include "util/error.hpp"
#include "util/hostlist.hpp"

#include <algorithm>
#include <random>
#include <set>

using namespace moor;
using namespace moor::history;

namespace {

std::string awkward_text(std::mt19937& random, std::size_t max_pieces)
{
    const std::string pieces[] = {"a",         "7", " ", "\"", "\\", "\n", "\r", "\x1b",
                                  ";",         ":", "}", "{",  "%n", "é",  "😀",  std::string(1, '\0'),
                                  "; record={"};
    std::string text;
    for (std::size_t count = random() % (max_pieces + 1); count > 0; count--) {
        text += pieces[random() % std::size(pieces)];
    }
    return text;
}

Record random_record(std::mt19937& random, std::size_t max_pieces, std::size_t most_faults)
{
    const auto text = [&] { return awkward_text(random, max_pieces); };
    std::set<Fault> faults;
    for (std::size_t count = random() % (most_faults + 1); count > 0; count--) {
        const auto part = static_cast<Part>(random() % 3);
        faults.insert({part, fmt::format("n{}{:0{}}", text(), random() % 20, 1 + random() % 3),
                       part == Part::node ? "" : "p" + text(), text(), random() % 2 == 0});
    }
    return {"id",
            1 + random(),
            static_cast<std::uint32_t>(random()),
            {text(), text(), text(), text()},
            text(),
            static_cast<std::uint32_t>(random()),
            {static_cast<EventKind>(random() % 6), text(), {faults.begin(), faults.end()}, text(), text()}};
}

bool is_refused(const std::string& line)
{
    try {
        parse_record(line);
    } catch (const Error&) {
        return true;
    }
    return false;
}

std::string replaced(std::string line, const std::string& part, const std::string& by)
{
    return line.replace(line.find(part), part.size(), by);
}

} // namespace

TEST(a_small_record_is_read_back_as_it_was_written)
{
    std::mt19937 random(1);
    for (int trial = 0; trial < 3000; trial++) {
        const Record record = random_record(random, 2, 3);
        const std::string line = format_record(record);
        ck_assert_msg(parse_record(line) == record, "%s", line.c_str());
    }
}

TEST(any_record_becomes_one_short_line_of_ascii_that_accounts_for_all_its_faults)
{
    std::mt19937 random(2);
    for (int trial = 0; trial < 100; trial++) {
        Record record = random_record(random, 1 + random() % 200, 20);
        record.step.name += "\xff";
        const std::string line = format_record(record);
        EXPECT(line.size() <= max_line_size);
        EXPECT(std::ranges::all_of(line, [](char letter) { return letter >= ' ' && letter <= '~'; }));
        const Record read = parse_record(line).value();
        EXPECT(read.event.faults.size() + read.omitted_faults == record.event.faults.size());
    }
}

TEST(a_job_on_ten_thousand_scattered_nodes_keeps_its_blamed_port)
{
    std::vector<std::string> names;
    Record record = record_of(1, {});
    for (int node = 0; node < 10'000; node++) {
        names.push_back(fmt::format("node{:05}", 2 * node));
        record.event.faults.push_back({Part::cable, names.back(), "ib0", "is on a silent path", false});
    }
    record.event.faults.push_back(unplugged("node19999"));
    record.nodes = fold_names(names);
    record.node_count = names.size();

    const std::string line = format_record(record);
    const Record read = parse_record(line).value();
    EXPECT(line.size() <= max_line_size && read.node_count == 10'000 && read.step == record.step);
    EXPECT(read.nodes.starts_with("node[00000,00002,") && read.nodes.ends_with("],..."));
    EXPECT(read.event.faults.back() == unplugged("node19999"));
}

TEST(all_ports_of_a_failed_switch_fit_in_one_record)
{
    Record record = record_of(1, {});
    for (int node = 100; node < 400; node++) {
        record.event.faults.push_back(unplugged(fmt::format("node{}", node)));
    }
    EXPECT(parse_record(format_record(record)) == record);
}

TEST(a_record_is_found_behind_any_loggers_prefix)
{
    const Record record = record_of(1, {unplugged("n2")});
    const std::string line = format_record(record);
    EXPECT(line.starts_with("uid 1000: ib0 on n2 has no carrier; record={\"version\":1,"));
    for (const std::string& logged :
         {"<11>moor[77]: " + line, "Jan  4 12:00:00 login1 moor[77]: " + line + "\r",
          "2027-01-04T12:00:00.123456+01:00 login1 moor[77]: " + line,
          "<11>1 2027-01-04T12:00:00Z login1 moor 77 - - " + line,
          "Jan  4 12:00:00 login1 moor[77]: message repeated 2 times: [ " + line + "]"}) {
        EXPECT(parse_record(logged) == record);
    }
}

TEST(other_programs_lines_are_not_moors)
{
    for (const char* line : {"", "Jan  4 12:00:00 login1 sshd[5]: uid 0: {}", "uid mapping: none", "uid ",
                             "sudo: COMMAND=/bin/moor[1"}) {
        EXPECT(!parse_record(line));
    }
}

TEST(a_line_that_is_cut_anywhere_after_its_uid_is_refused)
{
    const std::string line = format_record(record_of(1, {unplugged("n2")}));
    for (std::size_t size = line.find(": ") + 2; size < line.size(); size++) {
        EXPECT(is_refused(line.substr(0, size)) && is_refused("login1 moor[77]: " + line.substr(0, size)));
    }
}

TEST(a_malformed_record_is_refused_and_an_unknown_field_is_not)
{
    const std::string line = format_record(record_of(1, {unplugged("n2")}));
    const std::pair<std::string, std::string> edits[] = {
        {"\"version\":1", "\"version\":2"},
        {"\"time\":18", "\"time\":9999918"},
        {"\"time\":", "\"time\":-"},
        {"\"event\"", "\"evening\""},
        {"changed rails", "exploded"},
        {"\"n2\"", "\"n[1-2000000000]\""},
        {"\"n2\"", "\"n[1-500],m[1-500]\""},
        {"\"n2\"", "\"n[1-\""},
        {"\"n2\"", "\",n2\""},
        {"\"n2\"", "2"},
        {"\"ib0\"", "\"\""},
        {"\"ocean\"", std::string(1000, '[') + std::string(1000, ']')},
    };
    for (const auto& [part, by] : edits) {
        ck_assert_msg(is_refused(replaced(line, part, by)), "%s", by.c_str());
    }
    EXPECT(parse_record(replaced(line, "\"id\"", "\"later\":[1],\"id\"")) == parse_record(line));
}
