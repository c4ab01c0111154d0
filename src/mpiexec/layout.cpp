#include "mpiexec/layout.hpp"

#include "os/host.hpp"
#include "util/error.hpp"
#include "util/text.hpp"

#include <map>

namespace moor::mpiexec {
namespace {

std::string first_label(const std::string& name)
{
    return name.substr(0, name.find('.'));
}

class Mapper {
public:
    Mapper(const Options& options, const LaunchContext& surroundings)
        : options_(options), surroundings_(surroundings), only_here_{{"localhost"}}
    {
        for (const hosts::Slots& node : surroundings.slurm_hosts) {
            allocated_[lowercase(node.host)] = node.host;
        }
    }

    void place(const AppContext& segment);
    Layout finish();

private:
    struct Room {
        Host host;
        Rank slots = 0;
        Rank ceiling = 0;
    };

    // The slots of a list, one by one. Segments with the same list go on where the last one stopped.
    struct Turn {
        const hosts::HostList* list = nullptr;
        Rank per_host = 0;
        std::vector<Room*> slots = {};
        std::size_t next = 0;
    };

    const hosts::HostList& hosts_for(const AppContext& segment) const;
    bool is_here(const std::string& name) const;
    Room& room_named(const std::string& name);
    Turn& turn_for(const hosts::HostList& list, Rank per_host);
    Room& take_slot(Turn& turn) const;

    const Options& options_;
    const LaunchContext& surroundings_;
    hosts::HostList only_here_;
    std::map<std::string, std::string> allocated_; // by name in lower case
    std::map<std::string, Room> rooms_;            // likewise
    std::vector<Room*> listed_;
    std::vector<Room*> used_;
    std::map<std::pair<std::string, Rank>, std::vector<Turn>> turns_; // by first host and per_host
    bool has_named_hosts_ = false;
    Layout layout_;
};

const hosts::HostList& Mapper::hosts_for(const AppContext& segment) const
{
    const AppContext& first = options_.segments.front();
    for (const hosts::HostList* list :
         {&segment.own_hosts, &segment.hosts, &first.hosts, &surroundings_.file_hosts,
          &surroundings_.slurm_hosts, &first.own_hosts}) {
        if (!list->empty()) {
            return *list;
        }
    }
    return only_here_;
}

// A name with a domain is this host's only if the domain is too: w.1.test and w.2.test are different hosts.
bool Mapper::is_here(const std::string& name) const
{
    if (const auto address = IpAddress::parse(name)) {
        return address->is_loopback() ||
               std::ranges::any_of(surroundings_.own_addresses,
                                   [&](const IpAddress& own) { return own.bytes == address->bytes; });
    }
    const std::string own = lowercase(surroundings_.own_name);
    return name == "localhost" || name == own || name == first_label(own) ||
           name == lowercase(surroundings_.own_slurm_name);
}

Mapper::Room& Mapper::room_named(const std::string& name)
{
    Host host = {name, is_here(lowercase(name))};
    if (host.is_here) {
        host.name =
            surroundings_.own_slurm_name.empty() ? surroundings_.own_name : surroundings_.own_slurm_name;
    }
    if (const auto node = allocated_.find(lowercase(host.name)); node != allocated_.end()) {
        host.name = node->second;
        host.is_in_allocation = true;
    }
    const auto [room, is_new] = rooms_.try_emplace(lowercase(host.name), Room{host});
    if (is_new) {
        listed_.push_back(&room->second);
    }
    return room->second;
}

Mapper::Turn& Mapper::turn_for(const hosts::HostList& list, Rank per_host)
{
    std::vector<Turn>& similar = turns_[{list.front().host, per_host}];
    for (Turn& turn : similar) {
        if (turn.list == &list || *turn.list == list) {
            return turn;
        }
    }
    std::map<Room*, Rank> listed;
    std::vector<std::pair<Rank, Room*>> slots; // each with its number on its host
    for (const hosts::Slots& entry : list) {
        Room& room = room_named(entry.host);
        Rank& before = listed[&room];
        const Rank count = per_host == 0 ? entry.count : before == 0 ? per_host : 0;
        if (count > hosts::max_ranks - std::ssize(slots)) {
            fail("the hosts have more than {} slots, which is mpiexec's limit", hosts::max_ranks);
        }
        for (Rank slot = 0; slot < count; slot++) {
            slots.emplace_back(per_host == 0 ? before + slot : slot, &room);
        }
        before += entry.count;
        room.slots = std::max({room.slots, before, per_host});
        room.ceiling = std::max(room.ceiling, entry.max_slots);
    }
    if (options_.maps_by_host) {
        std::ranges::stable_sort(slots, {}, &std::pair<Rank, Room*>::first);
    }
    Turn& turn = similar.emplace_back(Turn{&list, per_host});
    for (const auto& slot : slots) {
        turn.slots.push_back(slot.second);
    }
    return turn;
}

Mapper::Room& Mapper::take_slot(Turn& turn) const
{
    const auto is_full = [this](const Room* room) {
        return !options_.oversubscribes && room->ceiling != 0 &&
               std::ssize(room->host.ranks) >= room->ceiling;
    };
    while (!turn.slots.empty()) {
        if (turn.next == turn.slots.size()) {
            std::erase_if(turn.slots, is_full);
            turn.next = 0;
        } else if (Room* room = turn.slots[turn.next++]; !is_full(room)) {
            return *room;
        }
    }
    fail("the hosts' max_slots leave no room for rank {}\n  try: fewer ranks, or --oversubscribe",
         layout_.size);
}

void Mapper::place(const AppContext& segment)
{
    const hosts::HostList& list = hosts_for(segment);
    has_named_hosts_ = has_named_hosts_ || &list != &only_here_;
    Turn& turn =
        turn_for(list, segment.per_host != 0 ? segment.per_host : options_.segments.front().per_host);

    rpc::Program& program = layout_.command.programs.emplace_back(segment.program);
    if (program.ranks == 0) {
        const bool has_list_to_itself = options_.segments.size() == 1 || &list == &segment.own_hosts;
        program.ranks = has_list_to_itself ? std::max<Rank>(1, turn.slots.size()) : 1;
    }
    if (program.folder.empty()) {
        program.folder = options_.folder;
    }
    if (program.ranks > hosts::max_ranks - layout_.size) {
        fail("the programs have more than {} ranks, which is mpiexec's limit", hosts::max_ranks);
    }
    for (Rank count = 0; count < program.ranks; count++) {
        Room& room = take_slot(turn);
        if (room.host.ranks.empty()) {
            used_.push_back(&room);
        } else if (std::ssize(room.host.ranks) == hosts::max_ranks_per_host) {
            fail("{} would have more than {} ranks, which is mpiexec's limit for a host", room.host.name,
                 hosts::max_ranks_per_host);
        }
        room.host.ranks.push_back(layout_.size++);
    }
}

Layout Mapper::finish()
{
    std::int64_t slots = 0;
    for (const Room* room : listed_) {
        const Rank count = has_named_hosts_ ? room->slots : std::max(room->slots, surroundings_.own_slots);
        layout_.command.hosts.push_back({room->host.name, count});
        slots += count;
    }
    layout_.command.universe =
        options_.universe != 0 ? options_.universe : std::clamp<std::int64_t>(slots, layout_.size, INT32_MAX);
    layout_.command.binding = options_.binding;
    for (Room* room : used_) {
        layout_.hosts.push_back(std::move(room->host));
    }
    return std::move(layout_);
}

} // namespace

Layout lay_out(const Options& options, const LaunchContext& surroundings)
{
    Mapper mapper(options, surroundings);
    for (const AppContext& segment : options.segments) {
        mapper.place(segment);
    }
    return mapper.finish();
}

} // namespace moor::mpiexec
