#include "dpm/spawn_keys.hpp"

#include "hosts/binding_options.hpp"
#include "hosts/host_list.hpp"
#include "hosts/text_file.hpp"
#include "util/error.hpp"
#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <sys/utsname.h>

#include <algorithm>
#include <set>

namespace moor::dpm {
namespace {

using Numbering = rpc::spawn::PlacementKeys::Numbering;

// Keys that mean what an option of mpiexec means are read by mpiexec's code, into its structures.
struct KeyReader {
    Rank maxprocs = 0;
    rpc::spawn::PlacementKeys placement = {};
    hosts::MappingOptions options = {};
    hosts::HostRequest request = {};

    void host(const std::string& value);
    void hosts(const std::string& value) { name_hosts(hosts::parse_host_list(value)); }
    void host_file(const std::string& value) { name_hosts(hosts_in_file(value)); }
    void add_host(const std::string& value) { append(placement.added, hosts::parse_host_list(value)); }
    void add_host_file(const std::string& value) { append(placement.added, hosts_in_file(value)); }
    void per_host(const std::string& value);
    void one_per_host(const std::string& value);
    void ppr(const std::string& value) { map_by("ppr:" + value); }
    void map_by(const std::string& value) { hosts::read_map_by(value, options, request); }
    void bind_to(const std::string& value) { hosts::read_bind_to(value, options); }
    void rank_by(const std::string& value);
    void mapper(const std::string& value);
    void soft(const std::string& value);
    void arch(const std::string& value);

    void name_hosts(const hosts::HostList& list);

    static hosts::HostList hosts_in_file(const std::string& path)
    {
        return hosts::parse_host_file(hosts::read_text_file(path), path);
    }

    static void append(std::vector<rpc::spawn::NamedHost>& hosts, const hosts::HostList& list)
    {
        for (const hosts::Slots& slots : list) {
            hosts.push_back({slots.host, slots.count, slots.max_slots});
        }
    }
};

struct PlacementKey {
    const char* names; // separated by spaces
    void (KeyReader::*read)(const std::string&);
};

// Of the keys that list the hosts, a later one overrides an earlier one.
constexpr PlacementKey placement_keys[] = {
    {"hostfile machinefile PMIX_HOSTFILE", &KeyReader::host_file},
    {"hosts", &KeyReader::hosts},
    {"host PMIX_HOST", &KeyReader::host},
    {"add-host PMIX_ADD_HOST", &KeyReader::add_host},
    {"add-hostfile PMIX_ADD_HOSTFILE", &KeyReader::add_host_file},
    {"pernode", &KeyReader::one_per_host},
    {"npernode ppn", &KeyReader::per_host},
    {"ppr PMIX_PPR", &KeyReader::ppr},
    {"map_by PMIX_MAPBY", &KeyReader::map_by},
    {"bind_to PMIX_BINDTO", &KeyReader::bind_to},
    {"rank_by PMIX_RANKBY", &KeyReader::rank_by},
    {"mapper", &KeyReader::mapper},
    {"soft", &KeyReader::soft},
    {"arch", &KeyReader::arch},
};

void KeyReader::name_hosts(const hosts::HostList& list)
{
    placement.hosts.clear();
    append(placement.hosts, list);
    placement.follows_list = true;
    placement.may_name_new_hosts = true;
}

// Host names without counts only restrict the choice of hosts. They may come from a host file that is also
// given.
void KeyReader::host(const std::string& value)
{
    const bool has_file = placement.may_name_new_hosts;
    hosts(value);
    std::set<std::string> names;
    for (const rpc::spawn::NamedHost& named : placement.hosts) {
        names.insert(named.name);
    }
    placement.follows_list =
        value.find_first_of(":=") != std::string::npos || names.size() < placement.hosts.size();
    placement.may_name_new_hosts = has_file;
}

void KeyReader::per_host(const std::string& value)
{
    request.per_host = hosts::parse_count(value, "it", hosts::max_ranks_per_host);
}

void KeyReader::one_per_host(const std::string& value)
{
    const std::optional<bool> is_on = parse_flag(value);
    if (!is_on) {
        fail("it must be true or false");
    }
    request.per_host = *is_on ? 1 : 0;
}

void KeyReader::rank_by(const std::string& value)
{
    const std::string how = lowercase(value);
    if (how != "node" && how != "slot" && how != "core" && how != "hwthread" && how != "fill") {
        fail("it must be node, slot, core, hwthread or fill");
    }
    placement.numbering = how == "node" ? Numbering::round_robin : Numbering::by_host;
}

void KeyReader::mapper(const std::string& value)
{
    if (value == "seq" && !placement.hosts.empty()) {
        placement.follows_list = true;
    } else if (value != "round_robin" && value != "ppr") {
        fail("it must be round_robin, ppr, or seq together with a list of hosts");
    }
}

// The value is a list of Fortran triplets, such as "2:10:2,7". The standard says to ignore numbers below 0
// and above maxprocs. 0 is ignored too, because a spawn starts at least one process.
void KeyReader::soft(const std::string& value)
{
    std::vector<bool> is_allowed(maxprocs + 1);
    for (const std::string& triplet : split(value, ",")) {
        std::vector<std::int64_t> numbers;
        for (const std::string& word : split(triplet, ":")) {
            numbers.push_back(parse_integer(word).value_or(INT64_MAX));
        }
        const auto is_out_of_range = [](std::int64_t number) {
            return number < INT32_MIN || number > INT32_MAX;
        };
        if (std::ssize(numbers) != std::ranges::count(triplet, ':') + 1 || numbers.size() > 3 ||
            std::ranges::any_of(numbers, is_out_of_range) || (numbers.size() == 3 && numbers[2] == 0)) {
            fail("'{}' is not COUNT, FIRST:LAST or FIRST:LAST:STEP", triplet);
        }
        const std::int64_t first = numbers[0];
        const std::int64_t last = numbers[numbers.size() > 1 ? 1 : 0];
        const std::int64_t step = numbers.size() > 2 ? numbers[2] : 1;
        const std::int64_t highest = std::min<std::int64_t>(step > 0 ? last : first, maxprocs);
        for (std::int64_t count = std::max<std::int64_t>(step > 0 ? first : last, 1); count <= highest;
             count++) {
            is_allowed[count] = is_allowed[count] || (count - first) % step == 0;
        }
    }
    for (Rank count = 1; count <= maxprocs; count++) {
        if (is_allowed[count]) {
            placement.soft_counts.push_back(count);
        }
    }
    if (placement.soft_counts.empty() && maxprocs > 0) {
        fail("it allows no number from 1 to maxprocs, which is {}", maxprocs);
    }
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): the table takes members
void KeyReader::arch(const std::string& value)
{
    utsname system = {};
    uname(&system);
    if (lowercase(value).find(system.machine) == std::string::npos) {
        fail("children run on the architecture of their parents, which is {}", system.machine);
    }
}

} // namespace

void read_placement(const InfoLookup& info, rpc::spawn::SpawnJob& spawn)
{
    KeyReader reader = {spawn.programs.at(spawn.placements.size()).ranks};
    for (const PlacementKey& key : placement_keys) {
        for (const std::string& name : split(key.names, " ")) {
            const std::string value = info(name);
            try {
                if (!value.empty()) {
                    (reader.*key.read)(value);
                }
            } catch (const Error& error) {
                fail("the info key {} is '{}': {}", name, value, error.what());
            }
        }
    }

    rpc::spawn::PlacementKeys& placement = reader.placement;
    placement.per_host = reader.request.per_host;
    placement.maps_by_host = reader.options.maps_by_host;
    placement.oversubscribes = reader.options.oversubscribes;
    if (placement.maps_by_host && placement.numbering == Numbering::as_placed) {
        placement.numbering = Numbering::round_robin;
    }
    const rpc::Binding& binding = reader.options.binding;
    const bool binds = binding.mode == rpc::Binding::Mode::fixed ||
                       (binding.mode == rpc::Binding::Mode::automatic && binding.spread);
    const rpc::Binding wanted = binds ? binding : rpc::Binding{rpc::Binding::Mode::none};
    if (!spawn.placements.empty() && encode(wanted) != encode(spawn.binding)) {
        fail("its commands differ in bind_to or map_by, and one call binds all its processes alike");
    }
    spawn.binding = wanted;
    spawn.placements.push_back(std::move(placement));
}

} // namespace moor::dpm
