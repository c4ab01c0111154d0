#include "mpiexec/layout.hpp"

#include "util/error.hpp"
#include "util/parse_values.hpp"

#include <map>

namespace moor::mpiexec {
namespace {

std::string first_label(const std::string& name)
{
    return name.substr(0, name.find('.'));
}

class Mapper {
public:
    Mapper(const Options& options, const LaunchContext& context)
        : options_(options), context_(context), localhost_{{"localhost"}}
    {
        for (const hosts::Slots& node : context.slurm_hosts) {
            allocated_[lowercase(node.host)] = node.host;
        }
    }

    void place(const AppContext& app);
    Layout finish();

private:
    struct HostUsage {
        Host host;
        Rank slots = 0;
        Rank max_slots = 0;
    };

    // A position in a host list that is expanded to single slots. App contexts with the same list share a
    // cursor, so each continues where the previous one stopped.
    struct SlotCursor {
        const hosts::HostList* list = nullptr;
        Rank per_host = 0;
        std::vector<HostUsage*> slots = {};
        std::size_t next = 0;
    };

    const hosts::HostList& hosts_for(const AppContext& app) const;
    bool is_here(const std::string& name) const;
    HostUsage& usage_of(const std::string& name);
    SlotCursor& cursor_for(const hosts::HostList& list, Rank per_host);
    HostUsage& take_slot(SlotCursor& cursor) const;

    const Options& options_;
    const LaunchContext& context_;
    hosts::HostList localhost_;
    std::map<std::string, std::string> allocated_; // by name in lower case
    std::map<std::string, HostUsage> usage_;       // likewise
    std::vector<HostUsage*> listed_;
    std::vector<HostUsage*> used_;
    std::map<std::pair<std::string, Rank>, std::vector<SlotCursor>> cursors_; // by first host and per_host
    bool has_named_hosts_ = false;
    Layout layout_;
};

const hosts::HostList& Mapper::hosts_for(const AppContext& app) const
{
    const AppContext& first = options_.apps.front();
    for (const hosts::HostList* list : {&app.own_hosts, &app.hosts, &first.hosts, &context_.file_hosts,
                                        &context_.slurm_hosts, &first.own_hosts}) {
        if (!list->empty()) {
            return *list;
        }
    }
    return localhost_;
}

// A name with a domain is this host's only if the domain is too: w.1.test and w.2.test are different hosts.
bool Mapper::is_here(const std::string& name) const
{
    if (const auto address = IpAddress::parse(name)) {
        return address->is_loopback() ||
               std::ranges::any_of(context_.own_addresses,
                                   [&](const IpAddress& own) { return own.bytes == address->bytes; });
    }
    const std::string own = lowercase(context_.own_name);
    return name == "localhost" || name == own || name == first_label(own) ||
           name == lowercase(context_.own_slurm_name);
}

Mapper::HostUsage& Mapper::usage_of(const std::string& name)
{
    Host host = {name, is_here(lowercase(name))};
    if (host.is_here) {
        host.name = context_.own_slurm_name.empty() ? context_.own_name : context_.own_slurm_name;
    }
    if (const auto node = allocated_.find(lowercase(host.name)); node != allocated_.end()) {
        host.name = node->second;
        host.is_in_allocation = true;
    }
    const auto [usage, is_new] = usage_.try_emplace(lowercase(host.name), HostUsage{host});
    if (is_new) {
        listed_.push_back(&usage->second);
    }
    return usage->second;
}

Mapper::SlotCursor& Mapper::cursor_for(const hosts::HostList& list, Rank per_host)
{
    std::vector<SlotCursor>& similar = cursors_[{list.front().host, per_host}];
    for (SlotCursor& cursor : similar) {
        if (cursor.list == &list || *cursor.list == list) {
            return cursor;
        }
    }
    std::map<HostUsage*, Rank> listed;
    std::vector<std::pair<Rank, HostUsage*>> slots; // each with its index on its host
    for (const hosts::Slots& entry : list) {
        HostUsage& usage = usage_of(entry.host);
        Rank& before = listed[&usage];
        const Rank count = per_host == 0 ? entry.count : before == 0 ? per_host : 0;
        if (count > hosts::max_ranks - std::ssize(slots)) {
            fail("the hosts have more than {} slots, which is mpiexec's limit", hosts::max_ranks);
        }
        for (Rank slot = 0; slot < count; slot++) {
            slots.emplace_back(per_host == 0 ? before + slot : slot, &usage);
        }
        before += entry.count;
        usage.slots = std::max({usage.slots, before, per_host});
        usage.max_slots = std::max(usage.max_slots, entry.max_slots);
    }
    if (options_.maps_by_host) {
        std::ranges::stable_sort(slots, {}, &std::pair<Rank, HostUsage*>::first);
    }
    SlotCursor& cursor = similar.emplace_back(SlotCursor{&list, per_host});
    for (const auto& slot : slots) {
        cursor.slots.push_back(slot.second);
    }
    return cursor;
}

Mapper::HostUsage& Mapper::take_slot(SlotCursor& cursor) const
{
    const auto is_full = [this](const HostUsage* usage) {
        return !options_.oversubscribes && usage->max_slots != 0 &&
               std::ssize(usage->host.ranks) >= usage->max_slots;
    };
    while (!cursor.slots.empty()) {
        if (cursor.next == cursor.slots.size()) {
            std::erase_if(cursor.slots, is_full);
            cursor.next = 0;
        } else if (HostUsage* usage = cursor.slots[cursor.next++]; !is_full(usage)) {
            return *usage;
        }
    }
    fail("the hosts' max_slots leave no room for rank {}\n  try: fewer ranks, or --oversubscribe",
         layout_.size);
}

void Mapper::place(const AppContext& app)
{
    const hosts::HostList& list = hosts_for(app);
    has_named_hosts_ = has_named_hosts_ || &list != &localhost_;
    SlotCursor& cursor = cursor_for(list, app.per_host != 0 ? app.per_host : options_.apps.front().per_host);

    rpc::Program& program = layout_.command.programs.emplace_back(app.program);
    if (program.ranks == 0) {
        const bool has_list_to_itself = options_.apps.size() == 1 || &list == &app.own_hosts;
        program.ranks = has_list_to_itself ? std::max<Rank>(1, cursor.slots.size()) : 1;
    }
    if (program.folder.empty()) {
        program.folder = options_.folder;
    }
    if (program.ranks > hosts::max_ranks - layout_.size) {
        fail("the programs have more than {} ranks, which is mpiexec's limit", hosts::max_ranks);
    }
    for (Rank count = 0; count < program.ranks; count++) {
        HostUsage& usage = take_slot(cursor);
        if (usage.host.ranks.empty()) {
            used_.push_back(&usage);
        } else if (std::ssize(usage.host.ranks) == hosts::max_ranks_per_host) {
            fail("{} would have more than {} ranks, which is mpiexec's limit for a host", usage.host.name,
                 hosts::max_ranks_per_host);
        }
        usage.host.ranks.push_back(layout_.size++);
    }
}

Layout Mapper::finish()
{
    std::int64_t slots = 0;
    for (const HostUsage* usage : listed_) {
        const Rank count = has_named_hosts_ ? usage->slots : std::max(usage->slots, context_.own_slots);
        layout_.command.hosts.push_back({usage->host.name, count});
        slots += count;
    }
    layout_.command.universe =
        options_.universe != 0 ? options_.universe : std::clamp<std::int64_t>(slots, layout_.size, INT32_MAX);
    layout_.command.binding = options_.binding;
    for (HostUsage* usage : used_) {
        layout_.hosts.push_back(std::move(usage->host));
    }
    return std::move(layout_);
}

} // namespace

Layout lay_out(const Options& options, const LaunchContext& context)
{
    Mapper mapper(options, context);
    for (const AppContext& app : options.apps) {
        mapper.place(app);
    }
    return mapper.finish();
}

} // namespace moor::mpiexec
