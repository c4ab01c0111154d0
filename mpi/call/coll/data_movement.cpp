// The collectives that move data without combining it.
#include "mpi/call/coll/collective.hpp"
#include "mpi/generated/collective.hpp"

namespace moor::mpi {
namespace {

using coll::Blocks;

Blocks checked_blocks(const DeferredData& argument, Count length)
{
    if (length == 0) {
        return {};
    }
    const Data data = argument.get();
    Count total = 0;
    if (__builtin_mul_overflow(data.count, length, &total) || !data.layout().allows(total)) [[unlikely]] {
        reject(MPI_ERR_COUNT, "{} has {} blocks of {} items, which overflow a 64-bit size",
               argument.address().name, length, data.count);
    }
    return {data.buffer(), data.count * data.layout().extent()};
}

Blocks checked_blocks(const DeferredBlocks& argument, Count length)
{
    return Blocks(argument.get(length));
}

// A rank's own block, in a call in which it also has the buffer of all blocks.
datatype::Buffer own_beside(const Blocks& blocks, const DeferredData& own, const Communicator& comm)
{
    if (is_in_place(own, comm)) {
        return blocks[comm.rank()];
    }
    const datatype::Buffer buffer = own.get().buffer();
    if (!comm.is_inter()) {
        require_apart(buffer, blocks[comm.rank()]);
    }
    return buffer;
}

using RootedAlgorithm = coll::Task(coll::Exchange&, const datatype::Buffer&, const Blocks&, Rank);

template <class All>
void gather_or_scatter(RootedAlgorithm* algorithm, const DeferredData& own, const All& all, Rank root,
                       Communicator& comm, const CallMode& call_mode)
{
    const Role role(comm, root);
    if (!role.is_root && !role.is_member) {
        perform(call_mode, comm, coll::do_nothing);
        return;
    }
    Blocks blocks = role.is_root ? checked_blocks(all, comm.remote_size()) : Blocks();
    datatype::Buffer buffer;
    if (role.is_member) {
        buffer = role.is_root ? own_beside(blocks, own, comm) : own.get().buffer();
    }
    perform(call_mode, comm, algorithm, buffer, std::move(blocks), role.root);
}

template <class All>
void gather_everywhere(const DeferredData& own, const All& all, Communicator& comm, const CallMode& call_mode)
{
    Blocks blocks = checked_blocks(all, comm.remote_size());
    const datatype::Buffer buffer = own_beside(blocks, own, comm);
    perform(call_mode, comm, coll::allgather, buffer, std::move(blocks));
}

template <class All>
void exchange_with_all(const All& sendbuf, const All& recvbuf, Communicator& comm, const CallMode& call_mode)
{
    Blocks incoming = checked_blocks(recvbuf, comm.remote_size());
    if (is_in_place(sendbuf, comm)) {
        perform(call_mode, comm, coll::alltoall_in_place, std::move(incoming));
        return;
    }
    Blocks outgoing = checked_blocks(sendbuf, comm.remote_size());
    const Rank sample = comm.is_inter() ? 0 : comm.rank();
    require_apart(outgoing[sample], incoming[sample]);
    perform(call_mode, comm, coll::alltoall, std::move(outgoing), std::move(incoming));
}

const coll::Neighbourhood& neighbourhood_of(const Communicator& comm)
{
    if (!comm.topology) {
        reject(MPI_ERR_TOPOLOGY, "comm has no topology, and so no neighbours");
    }
    return comm.topology->neighbourhood;
}

template <class All>
void exchange_along_edges(Blocks outgoing, const All& recvbuf, Communicator& comm, const CallMode& call_mode)
{
    const coll::Neighbourhood& neighbourhood = neighbourhood_of(comm);
    perform(call_mode, comm, coll::neighbour_alltoall, neighbourhood, std::move(outgoing),
            checked_blocks(recvbuf, std::ssize(neighbourhood.sources)));
}

template <class All>
Blocks one_for_each_neighbour(const All& sendbuf, const Communicator& comm)
{
    return checked_blocks(sendbuf, std::ssize(neighbourhood_of(comm).destinations));
}

Blocks same_for_each_neighbour(const DeferredData& sendbuf, const Communicator& comm)
{
    return neighbourhood_of(comm).destinations.empty() ? Blocks() : Blocks(sendbuf.get().buffer(), 0);
}

} // namespace

void call::barrier(Communicator& comm, const CallMode& call_mode)
{
    perform(call_mode, comm, coll::barrier);
}

void call::bcast(const DeferredData& buffer, Rank root, Communicator& comm, const CallMode& call_mode)
{
    const Role role(comm, root);
    if (role.is_root || role.is_member) {
        perform(call_mode, comm, coll::broadcast, buffer.get().buffer(), role.root);
    } else {
        perform(call_mode, comm, coll::do_nothing);
    }
}

void call::gather(const DeferredData& sendbuf, const DeferredData& recvbuf, Rank root, Communicator& comm,
                  const CallMode& call_mode)
{
    gather_or_scatter(coll::gather, sendbuf, recvbuf, root, comm, call_mode);
}

void call::gatherv(const DeferredData& sendbuf, const DeferredBlocks& recvbuf, Rank root, Communicator& comm,
                   const CallMode& call_mode)
{
    gather_or_scatter(coll::gatherv, sendbuf, recvbuf, root, comm, call_mode);
}

void call::scatter(const DeferredData& sendbuf, const DeferredData& recvbuf, Rank root, Communicator& comm,
                   const CallMode& call_mode)
{
    gather_or_scatter(coll::scatter, recvbuf, sendbuf, root, comm, call_mode);
}

void call::scatterv(const DeferredBlocks& sendbuf, const DeferredData& recvbuf, Rank root, Communicator& comm,
                    const CallMode& call_mode)
{
    gather_or_scatter(coll::scatterv, recvbuf, sendbuf, root, comm, call_mode);
}

void call::allgather(const DeferredData& sendbuf, const DeferredData& recvbuf, Communicator& comm,
                     const CallMode& call_mode)
{
    gather_everywhere(sendbuf, recvbuf, comm, call_mode);
}

void call::allgatherv(const DeferredData& sendbuf, const DeferredBlocks& recvbuf, Communicator& comm,
                      const CallMode& call_mode)
{
    gather_everywhere(sendbuf, recvbuf, comm, call_mode);
}

void call::alltoall(const DeferredData& sendbuf, const DeferredData& recvbuf, Communicator& comm,
                    const CallMode& call_mode)
{
    exchange_with_all(sendbuf, recvbuf, comm, call_mode);
}

void call::alltoallv(const DeferredBlocks& sendbuf, const DeferredBlocks& recvbuf, Communicator& comm,
                     const CallMode& call_mode)
{
    exchange_with_all(sendbuf, recvbuf, comm, call_mode);
}

void call::neighbor_allgather(const DeferredData& sendbuf, const DeferredData& recvbuf, Communicator& comm,
                              const CallMode& call_mode)
{
    exchange_along_edges(same_for_each_neighbour(sendbuf, comm), recvbuf, comm, call_mode);
}

void call::neighbor_allgatherv(const DeferredData& sendbuf, const DeferredBlocks& recvbuf, Communicator& comm,
                               const CallMode& call_mode)
{
    exchange_along_edges(same_for_each_neighbour(sendbuf, comm), recvbuf, comm, call_mode);
}

void call::neighbor_alltoall(const DeferredData& sendbuf, const DeferredData& recvbuf, Communicator& comm,
                             const CallMode& call_mode)
{
    exchange_along_edges(one_for_each_neighbour(sendbuf, comm), recvbuf, comm, call_mode);
}

void call::neighbor_alltoallv(const DeferredBlocks& sendbuf, const DeferredBlocks& recvbuf,
                              Communicator& comm, const CallMode& call_mode)
{
    exchange_along_edges(one_for_each_neighbour(sendbuf, comm), recvbuf, comm, call_mode);
}

} // namespace moor::mpi
