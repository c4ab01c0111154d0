#include "hub/host_pool.hpp"

#include "util/error.hpp"
#include "util/hostlist.hpp"
#include "util/parse_values.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <set>

namespace moor::hub {
namespace {

// "n1" stands for "n1.cluster", and the other way round, but "w.1.test" and "w.2.test" differ.
bool is_short_name_of(std::string_view name, std::string_view other)
{
    return other.starts_with(name) && other.substr(name.size()).starts_with('.');
}

// `hosts` has one entry for each rank.
void renumber(std::vector<std::size_t>& hosts, rpc::spawn::PlacementKeys::Numbering numbering)
{
    using Numbering = rpc::spawn::PlacementKeys::Numbering;
    struct Slot {
        std::size_t host;
        std::size_t first_use; // of the host
        Rank local_rank;
    };
    std::map<std::size_t, Slot> next;
    std::vector<Slot> order;
    for (const std::size_t host : hosts) {
        Slot& slot = next.try_emplace(host, Slot{host, next.size(), 0}).first->second;
        order.push_back(slot);
        slot.local_rank++;
    }
    if (numbering == Numbering::by_host) {
        std::ranges::stable_sort(order, {}, &Slot::first_use);
    } else if (numbering == Numbering::round_robin) {
        std::ranges::stable_sort(order, {}, &Slot::local_rank);
    }
    std::ranges::transform(order, hosts.begin(), &Slot::host);
}

} // namespace

// Chooses a host for each child of one program.
class HostPool::ProgramMapper {
public:
    ProgramMapper(const rpc::spawn::PlacementKeys& keys, std::vector<Host>& hosts)
        : keys_(keys), hosts_(hosts)
    {
    }

    void add_host(std::size_t host, Rank count, Rank max_slots)
    {
        const bool is_new = added_.insert(host).second;
        if (is_new || keys_.per_host == 0) {
            entries_.push_back(
                {host, keys_.per_host != 0 ? keys_.per_host : count, keys_.oversubscribes ? 0 : max_slots});
        }
    }

    void begin_at(const std::string& name)
    {
        std::stable_partition(entries_.begin(), entries_.end(),
                              [&](const Entry& entry) { return hosts_[entry.host].name == name; });
    }

    std::vector<std::size_t> fill(Rank wanted)
    {
        const Rank count = keys_.soft_counts.empty() ? wanted : soft_count();
        const bool goes_in_rounds = keys_.follows_list || keys_.maps_by_host || keys_.per_host != 0;
        if (!goes_in_rounds) {
            fill_free_slots(count);
        }
        while (std::ssize(chosen_) < count) {
            if ((keys_.per_host != 0 && !chosen_.empty()) || !fill_round(count)) {
                fail("its info keys leave room for only {} of {} processes\n"
                     "  try: more hosts, a higher limit for each, or the key soft",
                     chosen_.size(), count);
            }
        }
        renumber(chosen_, keys_.numbering);
        return std::move(chosen_);
    }

private:
    struct Entry {
        std::size_t host;
        Rank count;     // in each round
        Rank max_slots; // 0 for none
    };

    // The largest count that the key `soft` allows and the free slots hold, or else its smallest.
    Rank soft_count() const
    {
        std::map<std::size_t, int> free_slots;
        for (const Entry& entry : entries_) {
            const Host& host = hosts_[entry.host];
            const int slots = entry.max_slots != 0 ? std::min(host.slots, entry.max_slots) : host.slots;
            free_slots[entry.host] =
                std::clamp(slots - host.load, 0, keys_.per_host != 0 ? entry.count : slots);
        }
        std::int64_t total_free = 0;
        for (const auto& [host, slots] : free_slots) {
            total_free += slots;
        }
        const auto beyond = std::ranges::upper_bound(keys_.soft_counts, total_free);
        return beyond == keys_.soft_counts.begin() ? *beyond : *std::prev(beyond);
    }

    // The load per slot after one more child. It is 1 for every host that has a free slot.
    double load_ratio(std::size_t position) const
    {
        const Host& host = hosts_[entries_[position].host];
        return std::max(1.0, (host.load + 1.0) / host.slots);
    }

    void take(std::size_t position, std::vector<Rank>& taken)
    {
        taken[position]++;
        hosts_[entries_[position].host].load++;
    }

    void append(const std::vector<Rank>& taken)
    {
        for (std::size_t position = 0; position < taken.size(); position++) {
            chosen_.insert(chosen_.end(), taken[position], entries_[position].host);
        }
    }

    // Free slots are taken in order. Beyond them, the hosts are oversubscribed in proportion to their slots.
    void fill_free_slots(Rank count)
    {
        std::set<std::pair<double, std::size_t>> by_load;
        for (std::size_t position = 0; position < entries_.size(); position++) {
            by_load.emplace(load_ratio(position), position);
        }
        std::vector<Rank> taken(entries_.size());
        for (Rank child = 0; child < count; child++) {
            const std::size_t position = by_load.extract(by_load.begin()).value().second;
            take(position, taken);
            by_load.emplace(load_ratio(position), position);
        }
        append(taken);
    }

    // Gives each entry its count. If there are too few children for that, the fullest hosts go without.
    bool fill_round(Rank count)
    {
        std::vector<std::size_t> order(entries_.size());
        std::iota(order.begin(), order.end(), 0);
        std::ranges::stable_sort(order, {}, [this](std::size_t position) { return load_ratio(position); });

        const std::int64_t wanted = count - std::ssize(chosen_);
        std::int64_t left = wanted;
        std::vector<Rank> taken(entries_.size());
        const auto is_full = [&](std::size_t position) {
            const Entry& entry = entries_[position];
            return left == 0 || taken[position] == entry.count ||
                   (entry.max_slots != 0 && hosts_[entry.host].load >= entry.max_slots);
        };
        for (; !order.empty(); std::erase_if(order, is_full)) {
            for (const std::size_t position : order) {
                for (Rank turn = 0; !is_full(position) && !(keys_.maps_by_host && turn == 1); turn++) {
                    take(position, taken);
                    left--;
                }
            }
        }
        append(taken);
        return left < wanted;
    }

    const rpc::spawn::PlacementKeys& keys_;
    std::vector<Host>& hosts_;
    std::set<std::size_t> added_;
    std::vector<Entry> entries_;
    std::vector<std::size_t> chosen_;
};

HostPool::HostPool(std::vector<Host> with_ranks, const std::vector<rpc::HostSlots>& launcher_hosts)
    : hosts_(std::move(with_ranks))
{
    for (std::size_t index = 0; index < hosts_.size(); index++) {
        positions_.try_emplace(lowercase(hosts_[index].name), index);
    }
    std::map<std::size_t, int> slots;
    for (const rpc::HostSlots& host : launcher_hosts) {
        const auto [position, is_new] = positions_.try_emplace(lowercase(host.name), hosts_.size());
        if (is_new) {
            hosts_.push_back({host.name, std::nullopt, 1});
        }
        int& known = hosts_[position->second].slots;
        known = std::max(known, slots[position->second] += host.slots);
    }
}

std::optional<std::size_t> HostPool::find(const std::string& name) const
{
    if (const auto exact = positions_.find(name); exact != positions_.end()) {
        return exact->second;
    }
    const auto similar = std::ranges::find_if(positions_, [&](const auto& entry) {
        return is_short_name_of(name, entry.first) || is_short_name_of(entry.first, name);
    });
    return similar != positions_.end() ? std::optional(similar->second) : std::nullopt;
}

std::size_t HostPool::resolve(const rpc::spawn::NamedHost& named, const std::string& root_node,
                              bool may_be_new)
{
    const auto address = IpAddress::parse(named.name);
    const bool is_root_node = lowercase(named.name) == "localhost" || (address && address->is_loopback());
    const std::string name = lowercase(is_root_node ? root_node : named.name);
    const std::optional<std::size_t> known = find(name);
    if (known && (may_be_new || is_root_node || hosts_[*known].is_default)) {
        return *known;
    }
    if (!may_be_new) {
        std::vector<std::string> names;
        for (const Host& host : hosts_) {
            if (host.is_default) {
                names.push_back(host.name);
            }
        }
        fail("the host {} is not one of this job's, which are {}\n"
             "  try: the info key hosts or add-host, which may name others",
             named.name, fold_names(names));
    }
    positions_[name] = hosts_.size();
    hosts_.push_back({named.name, std::nullopt, 0, 0, false});
    return hosts_.size() - 1;
}

// A list that may name new hosts also sets their slot counts, but never lowers what the launcher has given.
std::vector<std::size_t> HostPool::resolve(const std::vector<rpc::spawn::NamedHost>& list,
                                           const std::string& root_node, bool may_be_new)
{
    std::vector<std::size_t> found;
    std::map<std::size_t, int> listed;
    for (const rpc::spawn::NamedHost& named : list) {
        const std::size_t index = found.emplace_back(resolve(named, root_node, may_be_new));
        if (may_be_new) {
            hosts_[index].slots = std::max(hosts_[index].slots, listed[index] += named.count);
        }
    }
    return found;
}

HostPool::Layout HostPool::lay_out(const rpc::spawn::SpawnJob& spawn, const RanksByHost& vacated)
{
    Layout layout;
    std::vector<std::vector<std::size_t>> lists;
    for (const rpc::spawn::PlacementKeys& keys : spawn.placements) {
        std::ranges::copy(resolve(keys.added, spawn.root_node, true), std::back_inserter(layout.added));
        lists.push_back(
            resolve(keys.hosts, spawn.root_node, keys.may_name_new_hosts || !layout.added.empty()));
    }

    std::vector<Host> hosts = hosts_;
    for (const auto& [host, ranks] : vacated) {
        hosts[host].load -= static_cast<int>(ranks.size());
    }
    for (const std::size_t host : layout.added) {
        hosts[host].is_default = true;
    }
    Rank next = 0;
    for (std::size_t index = 0; index < spawn.programs.size(); index++) {
        const rpc::spawn::PlacementKeys& keys = spawn.placements.at(index);
        ProgramMapper mapper(keys, hosts);
        for (std::size_t position = 0; position < keys.hosts.size(); position++) {
            mapper.add_host(lists[index][position], keys.hosts[position].count,
                            keys.hosts[position].max_slots);
        }
        for (std::size_t host = 0; host < hosts.size() && keys.hosts.empty(); host++) {
            if (hosts[host].is_default) {
                mapper.add_host(host, 1, 0);
            }
        }
        if (!keys.follows_list) {
            mapper.begin_at(spawn.root_node);
        }
        const std::vector<std::size_t> chosen = mapper.fill(spawn.programs[index].ranks);
        for (const std::size_t host : chosen) {
            layout.ranks[host].push_back(next++);
        }
        layout.counts.push_back(static_cast<Rank>(chosen.size()));
        layout.missing_slots += spawn.programs[index].ranks - layout.counts.back();
    }
    for (const auto& [host, ranks] : layout.ranks) {
        layout.missing_slots +=
            std::clamp(hosts[host].load - hosts[host].slots, 0, static_cast<int>(ranks.size()));
    }
    return layout;
}

void HostPool::occupy(const RanksByHost& ranks)
{
    for (const auto& [host, children] : ranks) {
        hosts_[host].load += static_cast<int>(children.size());
    }
}

void HostPool::vacate(const RanksByHost& ranks)
{
    for (const auto& [host, children] : ranks) {
        hosts_[host].load -= static_cast<int>(children.size());
    }
}

void HostPool::make_default(const std::vector<std::size_t>& hosts)
{
    for (const std::size_t host : hosts) {
        hosts_[host].is_default = true;
    }
}

void HostPool::forget_agent(NodeId node)
{
    for (Host& host : hosts_) {
        if (host.node == node) {
            host.node.reset();
        }
    }
}

} // namespace moor::hub
