// The bodies of the commonest sends and receives, which are compiled into their entry points.
#pragma once

#include "mpi/call/p2p/messaging.hpp"
#include "mpi/generated/point_to_point.hpp"

namespace moor::mpi {

// For sends that could not leave at once.
void send_and_wait(datatype::Buffer buffer, Rank dest, int tag, Communicator& comm, engine::SendMode mode);
MPI_Request send_later(datatype::Buffer buffer, Rank dest, int tag, Communicator& comm,
                       engine::SendMode mode);

// The same for a standard send whose buffer is not located yet. Doing that in the entry point would make it
// save more registers, even in a process with no GPU.
void send_unlocated(datatype::Buffer buffer, Rank dest, int tag, Communicator& comm);
MPI_Request isend_unlocated(datatype::Buffer buffer, Rank dest, int tag, Communicator& comm);

inline void call::send(const Data& buf, Rank dest, int tag, Communicator& comm)
{
    const datatype::Buffer buffer = buf.layout().unlocated_buffer(buf.origin, buf.count);
    if (memory::may_have_driver() || !try_send(buffer, dest, tag, comm)) [[unlikely]] {
        send_unlocated(buffer, dest, tag, comm);
    }
}

inline void call::isend(const Data& buf, Rank dest, int tag, Communicator& comm, MPI_Request& request)
{
    const datatype::Buffer buffer = buf.layout().unlocated_buffer(buf.origin, buf.count);
    if (!memory::may_have_driver() && try_send(buffer, dest, tag, comm)) [[likely]] {
        request = abi::finished_request;
    } else {
        request = isend_unlocated(buffer, dest, tag, comm);
    }
}

inline void call::recv(const Data& buf, Rank source, int tag, Communicator& comm, MPI_Status* status)
{
    const datatype::Buffer buffer = buf.buffer();
    const Ref<const datatype::Layout> layout(buffer.layout); // another thread may free the datatype
    engine::Transfer transfer;
    start_receive(transfer, pattern_for(comm, source, tag), source, buffer);
    current_engine().wait(transfer);
    report_transfer(transfer, status);
}

inline void call::irecv(const Data& buf, Rank source, int tag, Communicator& comm, MPI_Request& request)
{
    const datatype::Buffer buffer = buf.buffer();
    Request& receive = Request::create(&comm);
    receive.layout = buffer.layout;
    request = receive.handle();
    start_receive(receive.transfer, pattern_for(comm, source, tag), source, buffer);
}

} // namespace moor::mpi
