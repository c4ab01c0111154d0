// Translates between MPI's ranks, tags and statuses and the engine's.
#pragma once

#include "mpi/call/data.hpp"

namespace moor::mpi {

inline engine::Envelope envelope_for(const Communicator& comm, int tag)
{
    return {comm.context(), comm.rank(), tag};
}

inline engine::Envelope pattern_for(const Communicator& comm, Rank source, int tag)
{
    return {comm.context(), source == MPI_ANY_SOURCE ? engine::any_source : source,
            tag == MPI_ANY_TAG ? engine::any_tag : tag};
}

// What a receive from MPI_PROC_NULL gives.
constexpr engine::Status status_from_nobody = {MPI_PROC_NULL, MPI_ANY_TAG};

// Neither sets MPI_ERROR: only the calls that complete several requests do.
inline void store_status(MPI_Status* to, const engine::Status& from)
{
    if (to != nullptr) {
        to->MPI_SOURCE = from.source;
        to->MPI_TAG = from.tag;
        abi::set_outcome(*to, from.size, from.outcome == engine::Outcome::cancelled);
    }
}

inline void store_empty_status(MPI_Status* to)
{
    store_status(to, {MPI_ANY_SOURCE, MPI_ANY_TAG});
}

[[noreturn, gnu::cold]] void reject_truncation(const engine::Status& status);

// Stores the status of a finished transfer, and throws if it failed.
inline void report_transfer(const engine::Request& transfer, MPI_Status* status)
{
    store_status(status, transfer.status);
    if (transfer.status.outcome == engine::Outcome::truncated) [[unlikely]] {
        reject_truncation(transfer.status);
    }
}

inline void finish_at_once(engine::Request& transfer, const engine::Status& status = {})
{
    transfer.status = status;
    transfer.done = true;
}

// The source may be MPI_PROC_NULL.
inline void start_receive(engine::Transfer& transfer, const engine::Envelope& pattern, Rank source,
                          const datatype::Buffer& buffer)
{
    if (source == MPI_PROC_NULL) [[unlikely]] {
        finish_at_once(transfer, status_from_nobody);
    } else {
        current_engine().start_receive(transfer, pattern, buffer);
    }
}

// Tries a standard-mode send that completes at once, with no transfer. `dest` may be MPI_PROC_NULL.
[[gnu::always_inline]] inline bool try_send(const datatype::Buffer& buffer, Rank dest, int tag,
                                            const Communicator& comm)
{
    return dest == MPI_PROC_NULL ||
           current_engine().try_send(comm.peer(dest), envelope_for(comm, tag), buffer);
}

// Through the buffer of the communicator, or else of its session, or else of the process.
void send_buffered(const datatype::Buffer& buffer, Rank dest, int tag, const Communicator& comm);

} // namespace moor::mpi
