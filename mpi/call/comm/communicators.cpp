// Asking about a communicator, naming it, and ending it.
#include "mpi/call/coll/collective.hpp"
#include "mpi/call/dpm/spawn.hpp"
#include "mpi/generated/communicator.hpp"

namespace moor::mpi {

void call::comm_rank(Communicator& comm, int& rank)
{
    rank = comm.rank();
}

void call::comm_size(Communicator& comm, int& size)
{
    size = comm.size();
}

void call::comm_group(Communicator& comm, Ref<Group>& group)
{
    group = make_ref<Group>(comm.core.local_group(), comm.session.get());
}

void call::comm_test_inter(Communicator& comm, int& flag)
{
    flag = comm.is_inter() ? 1 : 0;
}

void call::comm_remote_size(Communicator& comm, int& size)
{
    comm.require_inter();
    size = comm.remote_size();
}

void call::comm_remote_group(Communicator& comm, Ref<Group>& group)
{
    comm.require_inter();
    group = make_ref<Group>(comm.core.remote_group(), comm.session.get());
}

void call::comm_compare(Communicator& comm1, Communicator& comm2, int& result)
{
    const int local = compare_groups(*comm1.core.local_group(), *comm2.core.local_group());
    const int remote = compare_groups(*comm1.core.remote_group(), *comm2.core.remote_group());
    if (&comm1 == &comm2) {
        result = MPI_IDENT;
    } else if (local == MPI_UNEQUAL || remote == MPI_UNEQUAL) {
        result = MPI_UNEQUAL;
    } else {
        result = local == MPI_IDENT && remote == MPI_IDENT ? MPI_CONGRUENT : MPI_SIMILAR;
    }
}

// Leading spaces are part of a name, and trailing ones are not.
void call::comm_set_name(Communicator& comm, std::string_view comm_name)
{
    comm.name = object_name(comm_name);
}

void call::comm_get_name(Deferred<Communicator> comm, char* comm_name, int& resultlen)
{
    const std::string name = comm.is_null() ? "MPI_COMM_NULL" : comm.get().name;
    resultlen = copy_text(name, comm_name, MPI_MAX_OBJECT_NAME);
}

void call::comm_set_info(Communicator& comm, Info* info)
{
    comm.set_hints(info);
}

void call::comm_get_info(Communicator& comm, Ref<Info>& info_used)
{
    info_used = comm.hints();
}

// A context is never used again, so this involves no other rank.
void call::comm_free(Communicator& comm)
{
    if (comm.is_predefined()) {
        reject(MPI_ERR_COMM, "comm is {}, which the program may not free",
               comm.key() == abi::key_of(MPI_COMM_WORLD) ? "MPI_COMM_WORLD" : "MPI_COMM_SELF");
    }
    delete_attributes(comm);
    forget_if_parent(comm);
    note_comm_freed(comm);
    if (const Ref<AttachedBuffer> buffer = std::exchange(comm.buffer, nullptr)) {
        buffer->flush();
    }
}

} // namespace moor::mpi
