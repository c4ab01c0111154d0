// Completing one request, and the body of MPI_Wait, which is compiled into its entry point.
#pragma once

#include "mpi/call/p2p/messaging.hpp"
#include "mpi/generated/requests.hpp"

namespace moor::mpi {

inline bool needs_no_object(MPI_Request handle)
{
    return handle == abi::finished_request || handle == MPI_REQUEST_NULL;
}

// An inactive request, like a null one, has the empty status, including MPI_ERROR.
inline void store_idle_status(MPI_Status* status)
{
    if (status != nullptr) {
        store_empty_status(status);
        status->MPI_ERROR = MPI_SUCCESS;
    }
}

void complete_unusual(Request& request, MPI_Request& handle, MPI_Status* status);

// Reports on a request that is done, and frees it or makes it inactive. If it failed, it does all that and
// then throws a TargetedFailure.
[[gnu::always_inline]] inline void complete(Request& request, MPI_Request& handle, MPI_Status* status)
{
    if (request.operation != nullptr || request.transfer.status.outcome != engine::Outcome::success)
        [[unlikely]] {
        complete_unusual(request, handle, status);
        return;
    }
    store_status(status, request.transfer.status);
    handle = MPI_REQUEST_NULL;
    request.destroy();
}

void wait_for(const Request& request);

inline void call::wait(MPI_Request& request, MPI_Status* status)
{
    if (needs_no_object(request)) {
        if (std::exchange(request, MPI_REQUEST_NULL) == MPI_REQUEST_NULL) {
            store_idle_status(status);
        } else {
            store_empty_status(status);
        }
        return;
    }
    Request& pending = object<Request>(named("request", request));
    if (!pending.is_done()) {
        wait_for(pending);
    }
    complete(pending, request, status);
}

} // namespace moor::mpi
