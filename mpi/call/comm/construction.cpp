// Making communicators: duplicates, those of given groups, and intercommunicators.
#include "coll/context_id.hpp"
#include "mpi/call/dpm/connect.hpp"
#include "mpi/generated/communicator.hpp"

namespace moor::mpi {
namespace {

Ref<Communicator> duplicate(Communicator& comm, engine::Context context, const Info* info)
{
    Ref<Communicator> copy = comm.derive(comm.core.duplicate(context));
    copy->topology = comm.topology;
    copy->set_hints(info);
    copy_attributes(comm, *copy);
    return copy;
}

class Duplication final : public CollectiveOperation<decltype(&coll::allocate_context), engine::Context*> {
public:
    Duplication(Communicator& comm, Communicator& copy)
        : CollectiveOperation(comm.core, coll::Exchange::Mode::nonblocking, coll::allocate_context,
                              copy.core.context_to_fill()),
          copy_(&copy)
    {
    }

private:
    Ref<Communicator> copy_;
};

bool includes_self(const Group& group)
{
    return group.members->rank_of(current_engine().self()).has_value();
}

void require_subset(const Group& group, const Communicator& comm)
{
    for (Rank rank = 0; rank < group.members->size(); rank++) {
        if (!comm.core.local_group()->rank_of(group.members->peer(rank))) {
            reject(MPI_ERR_GROUP, "rank {} of group is not a member of comm", rank);
        }
    }
}

// A temporary core for the collectives that a group runs before it has a communicator.
comm::Comm temporary_core(const Group& group, engine::Context parent, std::string_view purpose)
{
    return make_core(coll::derived_context(current_engine(), *group.members, parent, purpose), group.members);
}

void check_stringtag(std::string_view stringtag)
{
    if (stringtag.size() > MPI_MAX_STRINGTAG_LEN) {
        reject(MPI_ERR_ARG, "stringtag has {} characters, but the limit is {}", stringtag.size(),
               MPI_MAX_STRINGTAG_LEN);
    }
}

void check_leader(const char* name, Rank leader, Rank size)
{
    if (leader < 0 || leader >= size) {
        reject(MPI_ERR_RANK, "{} is {}, but its group has ranks 0 to {}", name, leader, size - 1);
    }
}

struct WireName {
    JobId job;
    std::int64_t rank;
};

// What a group's leader learns from the remote leader, and broadcasts to its group.
struct RemoteGroup {
    struct Header {
        engine::Context context;
        Rank size = 0;
        int error = MPI_SUCCESS;
    };

    Header header;
    std::vector<WireName> names;
    std::optional<comm::Comm> leaders; // only at the leader
};

RemoteGroup exchange_with_leader(const comm::Group& local, PeerId other, engine::Context parent,
                                 std::string_view purpose)
{
    if (local.rank_of(other)) {
        reject(MPI_ERR_RANK, "remote_leader is a member of the local group, but the two must be disjoint");
    }
    const engine::Engine& engine = current_engine();
    comm::Comm leaders = make_core({}, current_runtime().self(), make_ref<comm::Group>(other, 1));
    comm::Group pair(leaders.is_low_group() ? engine.self() : other, 1);
    pair.append(leaders.is_low_group() ? other : engine.self());
    *leaders.context_to_fill() = coll::derived_context(engine, pair, parent, purpose);
    const TracedComm traced(leaders);

    std::vector<WireName> names;
    for (Rank rank = 0; rank < local.size(); rank++) {
        const ProcessName name = engine.jobs().name_of(local.peer(rank));
        names.push_back({name.job, name.rank});
    }
    const RemoteGroup::Header ours = {agree_on_context(leaders), local.size()};
    RemoteGroup theirs;
    perform_now(leaders, coll::exchange_between_groups, bytes_of(ours), bytes_of(theirs.header));
    theirs.names.resize(theirs.header.size);
    perform_now(leaders, coll::exchange_between_groups, bytes_of(names), bytes_of(theirs.names));
    theirs.leaders = std::move(leaders);
    return theirs;
}

bool spans_jobs(const std::vector<WireName>& remote, const comm::Group& local)
{
    const channel::JobTable& jobs = current_engine().jobs();
    bool spans =
        std::ranges::any_of(remote, [&](const WireName& name) { return name.job != jobs.own_job().id; });
    for (Rank rank = 0; rank < local.size() && !spans; rank++) {
        spans = jobs.name_of(local.peer(rank)).job != jobs.own_job().id;
    }
    return spans;
}

Encoded swap_bytes(comm::Comm& leaders, const Encoded& ours)
{
    const std::uint64_t our_size = ours.size();
    std::uint64_t their_size = 0;
    perform_now(leaders, coll::exchange_between_groups, bytes_of(our_size), bytes_of(their_size));
    Encoded theirs(their_size);
    perform_now(leaders, coll::exchange_between_groups, bytes_of(ours), bytes_of(theirs));
    return theirs;
}

Ref<comm::Group> remote_group_from(const std::vector<WireName>& names, const comm::Group& local)
{
    auto remote = make_ref<comm::Group>();
    for (const WireName& name : names) {
        const PeerId peer = current_engine().jobs().find({name.job, static_cast<Rank>(name.rank)}).value();
        if (local.rank_of(peer)) {
            reject(MPI_ERR_COMM, "rank {} of the remote group is in the local group too", remote->size());
        }
        remote->append(peer);
    }
    return remote;
}

// `exchange` runs only at the leader. If it rejects its arguments, the rest of the group fails too.
template <class Exchanger>
comm::Comm join_groups(comm::Comm& local, Rank leader, Exchanger exchange)
{
    perform_now(local, coll::barrier); // so that both groups are complete when the leaders exchange
    RemoteGroup remote;
    if (local.rank() == leader) {
        try {
            remote = exchange();
        } catch (const Failure& failure) {
            remote.header.error = failure.code;
            perform_now(local, coll::broadcast, bytes_of(remote.header), leader);
            throw;
        }
    }
    perform_now(local, coll::broadcast, bytes_of(remote.header), leader);
    if (remote.header.error != MPI_SUCCESS) {
        reject(remote.header.error, "the local leader, rank {}, was given an invalid argument", leader);
    }
    remote.names.resize(remote.header.size);
    perform_now(local, coll::broadcast, bytes_of(remote.names), leader);
    if (spans_jobs(remote.names, *local.local_group())) { // only the leaders need be connected already
        connect_groups(
            local, leader, [&](const Encoded& ours, bool) { return swap_bytes(*remote.leaders, ours); },
            MPI_ERR_OTHER);
    }
    return make_core(remote.header.context, local.local_group(),
                     remote_group_from(remote.names, *local.local_group()));
}

} // namespace

void call::comm_dup(Communicator& comm, Ref<Communicator>& newcomm)
{
    comm_dup_with_info(comm, nullptr, newcomm);
}

void call::comm_dup_with_info(Communicator& comm, Info* info, Ref<Communicator>& newcomm)
{
    newcomm = duplicate(comm, agree_on_context(comm.core), info);
}

void call::comm_idup(Communicator& comm, Ref<Communicator>& newcomm, MPI_Request& request)
{
    comm_idup_with_info(comm, nullptr, newcomm, request);
}

void call::comm_idup_with_info(Communicator& comm, Info* info, Ref<Communicator>& newcomm,
                               MPI_Request& request)
{
    newcomm = duplicate(comm, {}, info);
    request = start_operation(&comm, std::make_unique<Duplication>(comm, *newcomm));
}

void call::comm_create(Communicator& comm, Group& group, Ref<Communicator>& newcomm)
{
    require_subset(group, comm);
    const std::optional<Rank> rank = group.members->rank_of(current_engine().self());
    if (comm.is_inter()) {
        comm_split(comm, rank ? 0 : MPI_UNDEFINED, rank.value_or(0), newcomm);
        return;
    }
    const engine::Context context = agree_on_context(comm.core);
    if (rank) {
        newcomm = comm.derive(make_core(context, group.members));
    }
}

void call::comm_create_group(Communicator& comm, Group& group, int tag, Ref<Communicator>& newcomm)
{
    comm.require_intra();
    require_subset(group, comm);
    if (includes_self(group)) {
        comm::Comm temporary = temporary_core(group, comm.context(), fmt::format("group {}", tag));
        const TracedComm traced(temporary);
        newcomm = comm.derive(temporary.duplicate(agree_on_context(temporary)));
    }
}

void call::comm_create_from_group(Group& group, std::string_view stringtag, Info* info,
                                  Errhandler& errhandler, Ref<Communicator>& newcomm)
{
    errhandler.require(Errhandler::Suits::communicator);
    check_stringtag(stringtag);
    if (includes_self(group)) {
        comm::Comm temporary = temporary_core(group, {}, fmt::format("group {}", stringtag));
        const TracedComm traced(temporary);
        newcomm = make_ref<Communicator>(temporary.duplicate(agree_on_context(temporary)), errhandler,
                                         group.session.get());
        newcomm->set_hints(info);
    }
}

void call::intercomm_create(Communicator& local_comm, int local_leader, Deferred<Communicator> peer_comm,
                            int remote_leader, int tag, Ref<Communicator>& newintercomm)
{
    local_comm.require_intra("local_comm");
    check_leader("local_leader", local_leader, local_comm.size());
    newintercomm = local_comm.derive(join_groups(local_comm.core, local_leader, [&] {
        const Communicator& peers = peer_comm.get();
        check_leader("remote_leader", remote_leader, peers.remote_size());
        return exchange_with_leader(*local_comm.core.local_group(), peers.peer(remote_leader),
                                    peers.context(),
                                    fmt::format("leaders {}", tag_argument(named("tag", tag))));
    }));
}

void call::intercomm_create_from_groups(Group& local_group, int local_leader, Deferred<Group> remote_group,
                                        int remote_leader, std::string_view stringtag, Info* info,
                                        Errhandler& errhandler, Ref<Communicator>& newintercomm)
{
    errhandler.require(Errhandler::Suits::communicator);
    check_stringtag(stringtag);
    if (!includes_self(local_group) || remote_group.handle().value == MPI_GROUP_EMPTY) {
        return;
    }
    check_leader("local_leader", local_leader, local_group.members->size());

    comm::Comm temporary = temporary_core(local_group, {}, fmt::format("side {}", stringtag));
    const TracedComm traced(temporary);
    comm::Comm joined = join_groups(temporary, local_leader, [&] {
        const comm::Group& remote = *remote_group.get().members;
        check_leader("remote_leader", remote_leader, remote.size());
        return exchange_with_leader(*local_group.members, remote.peer(remote_leader), {},
                                    fmt::format("leaders {}", stringtag));
    });
    newintercomm = make_ref<Communicator>(std::move(joined), errhandler, local_group.session.get());
    newintercomm->set_hints(info);
}

void call::intercomm_merge(Communicator& intercomm, bool high, Ref<Communicator>& newintracomm)
{
    intercomm.require_inter("intercomm");
    comm::Comm& core = intercomm.core;

    // Each group uses its rank 0's value, so that all ranks get one order even if the group disagrees.
    std::uint8_t ours = high ? 1 : 0;
    std::uint8_t theirs = 0;
    perform_now(core, coll::broadcast_intra, bytes_of(ours), 0);
    perform_now(core, coll::exchange_between_groups, bytes_of(ours), bytes_of(theirs));
    const bool is_low = ours != theirs ? ours < theirs : core.is_low_group();

    const auto merged = make_ref<comm::Group>();
    for (const bool is_local : {is_low, !is_low}) {
        const comm::Group& part = is_local ? *core.local_group() : *core.remote_group();
        for (Rank rank = 0; rank < part.size(); rank++) {
            merged->append(part.peer(rank));
        }
    }
    newintracomm = intercomm.derive(make_core(agree_on_context(core), merged));
}

} // namespace moor::mpi
