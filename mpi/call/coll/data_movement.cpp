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

// The data of a rank that also has the blocks of all.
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
                       Communicator& comm, const CallMode& launch)
{
    const Role role(comm, root);
    if (!role.is_root && !role.is_member) {
        perform(launch, comm, coll::do_nothing);
        return;
    }
    Blocks blocks = role.is_root ? checked_blocks(all, comm.remote_size()) : Blocks();
    datatype::Buffer buffer;
    if (role.is_member) {
        buffer = role.is_root ? own_beside(blocks, own, comm) : own.get().buffer();
    }
    perform(launch, comm, algorithm, buffer, std::move(blocks), role.root);
}

template <class All>
void gather_everywhere(const DeferredData& own, const All& all, Communicator& comm, const CallMode& launch)
{
    Blocks blocks = checked_blocks(all, comm.remote_size());
    const datatype::Buffer buffer = own_beside(blocks, own, comm);
    perform(launch, comm, coll::allgather, buffer, std::move(blocks));
}

template <class All>
void exchange_with_all(const All& sendbuf, const All& recvbuf, Communicator& comm, const CallMode& launch)
{
    Blocks incoming = checked_blocks(recvbuf, comm.remote_size());
    if (is_in_place(sendbuf, comm)) {
        perform(launch, comm, coll::alltoall_in_place, std::move(incoming));
        return;
    }
    Blocks outgoing = checked_blocks(sendbuf, comm.remote_size());
    const Rank sample = comm.is_inter() ? 0 : comm.rank();
    require_apart(outgoing[sample], incoming[sample]);
    perform(launch, comm, coll::alltoall, std::move(outgoing), std::move(incoming));
}

const coll::Neighbourhood& neighbourhood_of(const Communicator& comm)
{
    if (!comm.topology) {
        reject(MPI_ERR_TOPOLOGY, "comm has no topology, and so no neighbours");
    }
    return comm.topology->neighbourhood;
}

template <class All>
void exchange_along_edges(Blocks outgoing, const All& recvbuf, Communicator& comm, const CallMode& launch)
{
    const coll::Neighbourhood& neighbourhood = neighbourhood_of(comm);
    perform(launch, comm, coll::neighbour_alltoall, neighbourhood, std::move(outgoing),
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

void call::barrier(Communicator& comm, const CallMode& launch)
{
    perform(launch, comm, coll::barrier);
}

void call::bcast(const DeferredData& buffer, Rank root, Communicator& comm, const CallMode& launch)
{
    const Role role(comm, root);
    if (role.is_root || role.is_member) {
        perform(launch, comm, coll::broadcast, buffer.get().buffer(), role.root);
    } else {
        perform(launch, comm, coll::do_nothing);
    }
}

void call::gather(const DeferredData& sendbuf, const DeferredData& recvbuf, Rank root, Communicator& comm,
                  const CallMode& launch)
{
    gather_or_scatter(coll::gather, sendbuf, recvbuf, root, comm, launch);
}

void call::gatherv(const DeferredData& sendbuf, const DeferredBlocks& recvbuf, Rank root, Communicator& comm,
                   const CallMode& launch)
{
    gather_or_scatter(coll::gatherv, sendbuf, recvbuf, root, comm, launch);
}

void call::scatter(const DeferredData& sendbuf, const DeferredData& recvbuf, Rank root, Communicator& comm,
                   const CallMode& launch)
{
    gather_or_scatter(coll::scatter, recvbuf, sendbuf, root, comm, launch);
}

void call::scatterv(const DeferredBlocks& sendbuf, const DeferredData& recvbuf, Rank root, Communicator& comm,
                    const CallMode& launch)
{
    gather_or_scatter(coll::scatterv, recvbuf, sendbuf, root, comm, launch);
}

void call::allgather(const DeferredData& sendbuf, const DeferredData& recvbuf, Communicator& comm,
                     const CallMode& launch)
{
    gather_everywhere(sendbuf, recvbuf, comm, launch);
}

void call::allgatherv(const DeferredData& sendbuf, const DeferredBlocks& recvbuf, Communicator& comm,
                      const CallMode& launch)
{
    gather_everywhere(sendbuf, recvbuf, comm, launch);
}

void call::alltoall(const DeferredData& sendbuf, const DeferredData& recvbuf, Communicator& comm,
                    const CallMode& launch)
{
    exchange_with_all(sendbuf, recvbuf, comm, launch);
}

void call::alltoallv(const DeferredBlocks& sendbuf, const DeferredBlocks& recvbuf, Communicator& comm,
                     const CallMode& launch)
{
    exchange_with_all(sendbuf, recvbuf, comm, launch);
}

void call::neighbor_allgather(const DeferredData& sendbuf, const DeferredData& recvbuf, Communicator& comm,
                              const CallMode& launch)
{
    exchange_along_edges(same_for_each_neighbour(sendbuf, comm), recvbuf, comm, launch);
}

void call::neighbor_allgatherv(const DeferredData& sendbuf, const DeferredBlocks& recvbuf, Communicator& comm,
                               const CallMode& launch)
{
    exchange_along_edges(same_for_each_neighbour(sendbuf, comm), recvbuf, comm, launch);
}

void call::neighbor_alltoall(const DeferredData& sendbuf, const DeferredData& recvbuf, Communicator& comm,
                             const CallMode& launch)
{
    exchange_along_edges(one_for_each_neighbour(sendbuf, comm), recvbuf, comm, launch);
}

void call::neighbor_alltoallv(const DeferredBlocks& sendbuf, const DeferredBlocks& recvbuf,
                              Communicator& comm, const CallMode& launch)
{
    exchange_along_edges(one_for_each_neighbour(sendbuf, comm), recvbuf, comm, launch);
}

} // namespace moor::mpi
