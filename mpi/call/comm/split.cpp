// Splitting a communicator by colour or by hardware.
#include "mpi/call/coll/collective.hpp"
#include "mpi/generated/communicator.hpp"
#include "mpi/object/hardware.hpp"
#include "util/parse_values.hpp"

#include <algorithm>

namespace moor::mpi {
namespace {

constexpr std::string_view resource_key = "mpi_hw_resource_type";

// Every rank's entry in a split, gathered at all ranks. An entry has a `key`.
template <class Entry>
class SplitTable {
public:
    SplitTable(Communicator& comm, const Entry& own) : comm_(comm), local_(comm.size())
    {
        perform_now(comm.core, coll::allgather_intra, bytes_of(own), blocks_of(local_));
        if (comm.is_inter()) {
            remote_.resize(comm.remote_size());
            perform_now(comm.core, coll::exchange_between_groups, bytes_of(local_), bytes_of(remote_));
        }
        context_ = agree_on_context(comm.core);
    }

    // The communicator of the ranks for which `joins(entry, peer)` holds, which include this one. Null if the
    // remote group would be empty.
    template <class Joins>
    Ref<Communicator> select(Joins joins) const
    {
        Ref<const comm::Group> remote;
        if (comm_.is_inter()) {
            remote = members(remote_, *comm_.core.remote_group(), joins);
            if (remote->size() == 0) {
                return nullptr;
            }
        }
        return comm_.derive(make_core(context_, members(local_, *comm_.core.local_group(), joins), remote));
    }

private:
    template <class Joins>
    static Ref<comm::Group> members(const std::vector<Entry>& entries, const comm::Group& all, Joins joins)
    {
        std::vector<std::pair<int, Rank>> order;
        for (Rank rank = 0; rank < all.size(); rank++) {
            if (joins(entries[rank], all.peer(rank))) {
                order.emplace_back(entries[rank].key, rank);
            }
        }
        std::sort(order.begin(), order.end());

        auto group = make_ref<comm::Group>();
        for (const auto& [key, rank] : order) {
            group->append(all.peer(rank));
        }
        return group;
    }

    Communicator& comm_;
    std::vector<Entry> local_;
    std::vector<Entry> remote_;
    engine::Context context_;
};

struct ColourEntry {
    int colour;
    int key;
};

// A rank that takes no part still has to match the others' messages, so all types of split send this.
struct PlaceEntry {
    PlaceEntry() { places.fill(hardware::absent); }

    std::array<hardware::Place, hardware::levels.size()> places;
    int key = 0;
};

// How far apart two ranks with equal places may be, and still share a communicator.
enum class SplitScope { process, node, job };

bool is_within(SplitScope scope, PeerId peer)
{
    const engine::Engine& engine = current_engine();
    switch (scope) {
    case SplitScope::process:
        return peer == engine.self();
    case SplitScope::node:
        return engine.node_of(peer) == engine.node_of(engine.self());
    default:
        return engine.jobs().name_of(peer).job == engine.jobs().own_job().id;
    }
}

Ref<Communicator> select_by_place(const SplitTable<PlaceEntry>& table, const PlaceEntry& own, int level,
                                  SplitScope scope)
{
    if (own.places[level] < 0) {
        return nullptr;
    }
    return table.select([&](const PlaceEntry& entry, PeerId peer) {
        return entry.places[level] == own.places[level] && is_within(scope, peer);
    });
}

// A rank with a negative place gets no communicator.
Ref<Communicator> split_by_place(Communicator& comm, int key, hardware::Place place, SplitScope scope)
{
    PlaceEntry own;
    own.places[0] = place;
    own.key = key;
    return select_by_place(SplitTable(comm, own), own, 0, scope);
}

std::string hardware_uri(int level)
{
    return fmt::format("hwloc://{}", hardware::levels[level]);
}

// Splits by the largest hardware level that separates this rank from any other. All ranks of its new
// communicator find the same level.
Ref<Communicator> split_unguided(Communicator& comm, int key, Info* info)
{
    PlaceEntry own;
    own.places = hardware::places();
    own.key = key;
    const SplitTable table(comm, own);

    for (int level = 0; level < std::ssize(hardware::levels); level++) {
        Ref<Communicator> part = select_by_place(table, own, level, SplitScope::node);
        if (part && (part->size() < comm.size() || part->remote_size() < comm.remote_size())) {
            part->set_hint(resource_key, hardware_uri(level));
            if (info != nullptr) {
                info->set(resource_key, hardware_uri(level));
            }
            return part;
        }
    }
    return nullptr;
}

Ref<Communicator> split_by_resource(Communicator& comm, int key, std::string_view resource)
{
    hardware::Place place = hardware::absent;
    if (lowercase(trim(resource)) == "mpi_shared_memory") {
        place = 0;
    } else if (const auto level = hardware::find_level(resource)) {
        place = hardware::places()[*level];
    }
    Ref<Communicator> part = split_by_place(comm, key, place, SplitScope::node);
    if (part) {
        part->set_hint(resource_key, resource);
    }
    return part;
}

// Only a session has process sets.
Ref<Communicator> split_by_process_set(Communicator& comm, int key, std::string_view name)
{
    const std::string set = lowercase(trim(name));
    const bool is_known = comm.session && (set == "mpi://world" || set == "mpi://self");
    return split_by_place(comm, key, is_known ? 0 : hardware::absent,
                          set == "mpi://self" ? SplitScope::process : SplitScope::job);
}

Ref<Communicator> split_guided(Communicator& comm, int key, const Info* info, bool takes_process_sets)
{
    const auto resource = value_in(info, resource_key);
    const auto set = takes_process_sets ? value_in(info, "mpi_pset_name") : std::nullopt;
    if (resource && set) {
        reject(MPI_ERR_INFO, "info has both {} and mpi_pset_name, but a split takes one", resource_key);
    }
    if (resource) {
        return split_by_resource(comm, key, std::string(*resource));
    }
    return split_by_process_set(comm, key, set.value_or(""));
}

} // namespace

void call::comm_split(Communicator& comm, int color, int key, Ref<Communicator>& newcomm)
{
    if (color < 0 && color != MPI_UNDEFINED) {
        reject(MPI_ERR_ARG, "color is {}, which is negative and not MPI_UNDEFINED", color);
    }
    const SplitTable table(comm, ColourEntry{color, key});
    if (color != MPI_UNDEFINED) {
        newcomm = table.select([color](const ColourEntry& entry, PeerId) { return entry.colour == color; });
    }
}

void call::comm_split_type(Communicator& comm, int split_type, int key, Info* info,
                           Ref<Communicator>& newcomm)
{
    switch (split_type) {
    case MPI_UNDEFINED:
    case MPI_COMM_TYPE_SHARED:
        newcomm =
            split_by_place(comm, key, split_type == MPI_UNDEFINED ? hardware::absent : 0, SplitScope::node);
        break;
    case MPI_COMM_TYPE_HW_UNGUIDED:
        newcomm = split_unguided(comm, key, info);
        break;
    case MPI_COMM_TYPE_HW_GUIDED:
    case MPI_COMM_TYPE_RESOURCE_GUIDED:
        newcomm = split_guided(comm, key, info, split_type == MPI_COMM_TYPE_RESOURCE_GUIDED);
        break;
    default:
        reject(MPI_ERR_ARG, "split_type is {}, which is neither an MPI_COMM_TYPE_ nor MPI_UNDEFINED",
               split_type);
    }
    if (newcomm) {
        newcomm->set_hints(info);
    }
}

void call::get_hw_resource_info(Ref<Info>& hw_info)
{
    hw_info = make_ref<Info>();
    const auto places = hardware::places();
    for (int level = 0; level < std::ssize(places); level++) {
        if (places[level] != hardware::absent) {
            hw_info->set(hardware_uri(level), places[level] != hardware::spread_out ? "true" : "false");
        }
    }
}

} // namespace moor::mpi
