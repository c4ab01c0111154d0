// Splitting a communicator by colour or by hardware.
#include "mpi/call/coll/collective.hpp"
#include "mpi/generated/communicator.hpp"
#include "mpi/object/hardware.hpp"
#include "util/text.hpp"

#include <algorithm>

namespace moor::mpi {
namespace {

constexpr std::string_view resource_key = "mpi_hw_resource_type";

// Every rank's wish in a split. A wish has a `key`.
template <class Wish>
class Census {
public:
    Census(Communicator& comm, const Wish& own) : comm_(comm), local_(comm.size())
    {
        perform_now(comm.core, coll::allgather_intra, bytes_of(own), blocks_of(local_));
        if (comm.is_inter()) {
            remote_.resize(comm.remote_size());
            perform_now(comm.core, coll::exchange_between_groups, bytes_of(local_), bytes_of(remote_));
        }
        context_ = agree_on_context(comm.core);
    }

    // The communicator of the ranks for which `joins(wish, peer)`, if there is one. This rank is among them.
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
    static Ref<comm::Group> members(const std::vector<Wish>& wishes, const comm::Group& all, Joins joins)
    {
        std::vector<std::pair<int, Rank>> order;
        for (Rank rank = 0; rank < all.size(); rank++) {
            if (joins(wishes[rank], all.peer(rank))) {
                order.emplace_back(wishes[rank].key, rank);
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
    std::vector<Wish> local_;
    std::vector<Wish> remote_;
    engine::Context context_;
};

struct ColourWish {
    int colour;
    int key;
};

// A rank that takes no part still has to match the others' messages, so all types of split send this.
struct PlaceWish {
    PlaceWish() { places.fill(hardware::absent); }

    std::array<hardware::Place, hardware::levels.size()> places;
    int key = 0;
};

// How far apart two ranks with equal places may be, and still share a communicator.
enum class Reach { process, node, job };

bool is_within(Reach reach, PeerId peer)
{
    const engine::Engine& engine = current_engine();
    switch (reach) {
    case Reach::process:
        return peer == engine.self();
    case Reach::node:
        return engine.node_of(peer) == engine.node_of(engine.self());
    default:
        return engine.jobs().name_of(peer).job == engine.jobs().own_job().id;
    }
}

Ref<Communicator> select_by_place(const Census<PlaceWish>& census, const PlaceWish& own, int level,
                                  Reach reach)
{
    if (own.places[level] < 0) {
        return nullptr;
    }
    return census.select([&](const PlaceWish& wish, PeerId peer) {
        return wish.places[level] == own.places[level] && is_within(reach, peer);
    });
}

// Takes no part if it has no place.
Ref<Communicator> split_by_place(Communicator& comm, int key, hardware::Place place, Reach reach)
{
    PlaceWish own;
    own.places[0] = place;
    own.key = key;
    return select_by_place(Census(comm, own), own, 0, reach);
}

std::string hardware_uri(int level)
{
    return fmt::format("hwloc://{}", hardware::levels[level]);
}

// By the largest level at which this rank is apart from any other. All of its companions find the same one.
Ref<Communicator> split_unguided(Communicator& comm, int key, Info* info)
{
    PlaceWish own;
    own.places = hardware::places();
    own.key = key;
    const Census census(comm, own);

    for (int level = 0; level < std::ssize(hardware::levels); level++) {
        Ref<Communicator> part = select_by_place(census, own, level, Reach::node);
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
    Ref<Communicator> part = split_by_place(comm, key, place, Reach::node);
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
                          set == "mpi://self" ? Reach::process : Reach::job);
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
    const Census census(comm, ColourWish{color, key});
    if (color != MPI_UNDEFINED) {
        newcomm = census.select([color](const ColourWish& wish, PeerId) { return wish.colour == color; });
    }
}

void call::comm_split_type(Communicator& comm, int split_type, int key, Info* info,
                           Ref<Communicator>& newcomm)
{
    switch (split_type) {
    case MPI_UNDEFINED:
    case MPI_COMM_TYPE_SHARED:
        newcomm = split_by_place(comm, key, split_type == MPI_UNDEFINED ? hardware::absent : 0, Reach::node);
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
