#include "hosts/host_list.hpp"

#include "hosts/text_file.hpp"
#include "util/error.hpp"
#include "util/hostlist.hpp"
#include "util/ip_address.hpp"
#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <algorithm>
#include <iterator>

namespace moor::hosts {
namespace {

constexpr std::size_t max_name_length = 255;
constexpr std::string_view host_line_forms = "try: HOST, HOST:4, or HOST slots=4 max_slots=8";

void check_slot_limit(std::int64_t slots)
{
    if (slots > max_ranks) {
        fail("the hosts have more than {} slots, which is mpiexec's limit", max_ranks);
    }
}

// A name becomes an argument of ssh, so it must not look like an option.
void check_name(std::string_view name)
{
    const auto is_valid = [](unsigned char character) {
        return std::isalnum(character) != 0 ||
               std::string_view("._-@:%").find(character) != std::string_view::npos;
    };
    if (std::ranges::any_of(name,
                            [](unsigned char character) { return character > '~' || character < ' '; })) {
        fail("'{}' has a character that is not ASCII, perhaps an invisible one\n  try: type it again", name);
    }
    if (name.empty() || name.size() > max_name_length || name[0] == '-' ||
        !std::ranges::all_of(name, is_valid)) {
        fail("'{}' is not a host name\n  {}", name, host_line_forms);
    }
}

// A name may have several ranges, as in "rack[1-2]n[1-4]".
std::vector<std::string> expand_name(std::string_view pattern)
{
    std::vector<std::string> names = {""};
    for (std::string_view rest = pattern; !rest.empty();) {
        const std::string_view stem = rest.substr(0, rest.find('['));
        rest.remove_prefix(stem.size());
        std::vector<std::string> numbers = {""};
        if (!rest.empty()) {
            const std::size_t end = rest.find(']');
            if (end == std::string_view::npos ||
                (numbers = unfold_numbers(rest.substr(1, end - 1), check_slot_limit)).empty()) {
                fail("'{}' has a range that is empty or not closed\n  try: n[01-05,07]", pattern);
            }
            rest.remove_prefix(end + 1);
        }
        check_slot_limit(std::ssize(names) * std::ssize(numbers));
        for (const std::string& name : std::exchange(names, {})) {
            for (const std::string& number : numbers) {
                check_name(names.emplace_back(name).append(stem).append(number));
            }
        }
    }
    check_name(names.front());
    return names;
}

// Splits at the separators that are outside brackets. A space next to ':', '=' or ',' does not split.
std::vector<std::string> split_outside_brackets(std::string_view text, std::string_view separators)
{
    std::vector<std::string> parts;
    bool is_inside = false;
    bool is_between = true;
    for (const char character : text) {
        if (!is_inside && separators.find(character) != std::string_view::npos) {
            is_between = true;
            continue;
        }
        const auto is_connector = [](char one) { return one == ':' || one == '='; };
        const bool is_joined = !parts.empty() && separators != "," &&
                               (is_connector(character) || is_connector(parts.back().back()) ||
                                character == ',' || parts.back().back() == ',');
        if (std::exchange(is_between, false) && !is_joined) {
            parts.emplace_back();
        }
        parts.back() += character;
        is_inside = character == '[' || (is_inside && character != ']');
    }
    return parts;
}

class HostReader {
public:
    // "HOSTS [COUNT] [slots=COUNT] [max_slots=COUNT]"
    void read_line(std::string_view line)
    {
        const std::vector<std::string> words = split_outside_brackets(line, " \t\n");
        Slots given = {"", 0, 0};
        for (std::size_t index = 1; index < words.size(); index++) {
            read_attribute(words[index], given);
        }
        for (const std::string& item : split_outside_brackets(words.empty() ? "" : words[0], ",")) {
            read_item(item, given);
        }
    }

    HostList finish(std::string_view source)
    {
        if (hosts_.empty()) {
            fail("{} names no host", source);
        }
        return std::move(hosts_);
    }

private:
    static void read_attribute(const std::string& word, Slots& given)
    {
        const std::size_t equals = word.find('=');
        const std::string key = parse_integer(word) ? "slots" : lowercase(word.substr(0, equals));
        const bool is_max_slots = key == "max_slots" || key == "max-slots";
        if (!is_max_slots && key != "slots") {
            fail("'{}' has no meaning after a host\n  {}", word, host_line_forms);
        }
        set_once(is_max_slots ? given.max_slots : given.count, word.substr(equals + 1), key);
    }

    static void set_once(Rank& number, std::string_view text, std::string_view key)
    {
        if (std::exchange(number, parse_count(text, key, max_ranks_per_host)) != 0) {
            fail("{} is given twice", key);
        }
    }

    // An IPv6 address contains colons, so it needs brackets if a count follows.
    void read_item(std::string_view item, Slots slots)
    {
        const std::size_t colon = item.rfind(':');
        if (colon != std::string_view::npos && !item.ends_with(']') && !IpAddress::parse(item)) {
            set_once(slots.count, item.substr(colon + 1), "slots");
            item = item.substr(0, colon);
        }
        if (item.starts_with('[') && item.ends_with(']') && item.find(':') != std::string_view::npos) {
            item = item.substr(1, item.size() - 2);
        }
        if (item.find(':') != std::string_view::npos && !IpAddress::parse(item)) {
            fail("'{}' is not a host name\n  {}", item, host_line_forms);
        }
        if (slots.max_slots != 0 && slots.count > slots.max_slots) {
            fail("slots={} is more than max_slots={}", slots.count, slots.max_slots);
        }
        slots.count = slots.count != 0 ? slots.count : std::max(1, slots.max_slots);
        for (std::string& name : expand_name(item)) {
            check_slot_limit(total_ += slots.count);
            hosts_.push_back({std::move(name), slots.count, slots.max_slots});
        }
    }

    HostList hosts_;
    std::int64_t total_ = 0;
};

} // namespace

Rank parse_count(std::string_view text, std::string_view what, Rank maximum)
{
    const auto count = parse_integer(text);
    if (!count || *count < 1 || *count > maximum) {
        fail("{} must be from 1 to {}, not '{}'", what, maximum, text);
    }
    return static_cast<Rank>(*count);
}

HostList parse_host_list(std::string_view text)
{
    HostReader reader;
    for (const std::string& word : split_outside_brackets(text, " \t\r\n")) {
        reader.read_line(word);
    }
    return reader.finish(fmt::format("'{}'", text));
}

HostList parse_host_file(std::string_view text, std::string_view name)
{
    HostReader reader;
    for_each_line(text, name,
                  [&](std::string_view line) { reader.read_line(line.substr(0, line.find('#'))); });
    return reader.finish(name);
}

HostList slurm_hosts(const slurm::Allocation::Component& component)
{
    HostList hosts = parse_host_file(component.nodes, "SLURM_JOB_NODELIST");
    const bool knows_tasks = component.tasks_per_node.size() == hosts.size();
    const std::vector<Rank>& counts = knows_tasks ? component.tasks_per_node : component.cpus_per_node;
    for (std::size_t node = 0; node < hosts.size() && counts.size() == hosts.size(); node++) {
        hosts[node].count = counts[node];
    }
    return hosts;
}

HostList slurm_hosts(const slurm::Allocation& allocation)
{
    HostList hosts;
    for (const slurm::Allocation::Component& component : allocation.components) {
        std::ranges::move(slurm_hosts(component), std::back_inserter(hosts));
    }
    return hosts;
}

HostList slurm_hosts(const os::Environment& environment)
{
    const auto allocation = slurm::Allocation::from(environment);
    return allocation.has_other_tasks() ? HostList() : slurm_hosts(allocation);
}

HostList hosts_from_file_variable(const os::Environment& environment)
{
    for (const char* name : {"HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE", "PBS_NODEFILE"}) {
        const std::string path = os::get_variable(environment, name).value_or("");
        const bool is_imitated = name == std::string_view("PBS_NODEFILE") &&
                                 !slurm::Allocation::from(environment).components.empty();
        if (!path.empty() && !is_imitated) {
            try {
                return parse_host_file(read_text_file(path), path);
            } catch (const Error& error) {
                fail("{}\n  that file is named by {}", error.what(), name);
            }
        }
    }
    return {};
}

} // namespace moor::hosts
