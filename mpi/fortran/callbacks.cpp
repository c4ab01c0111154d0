#include "mpi/fortran/callbacks.hpp"

#include <forward_list>
#include <memory>
#include <mutex>

namespace moor::fortran {
namespace {

struct RequestState {
    QueryProcedure* query;
    FreeProcedure* free;
    CancelProcedure* cancel;
    MPI_Aint* extra_state;
};

} // namespace

void* request_state(QueryProcedure* query, FreeProcedure* free, CancelProcedure* cancel,
                    MPI_Aint* extra_state)
{
    return new RequestState{query, free, cancel, extra_state};
}

int query_request(void* state, MPI_Status* status)
{
    const auto& request = *static_cast<RequestState*>(state);
    MPI_Fint code = MPI_SUCCESS;
    request.query(request.extra_state, status, &code);
    return code;
}

int free_request(void* state)
{
    const std::unique_ptr<RequestState> request(static_cast<RequestState*>(state));
    MPI_Fint code = MPI_SUCCESS;
    request->free(request->extra_state, &code);
    return code;
}

int cancel_request(void* state, int complete)
{
    const auto& request = *static_cast<RequestState*>(state);
    MPI_Fint code = MPI_SUCCESS;
    request.cancel(request.extra_state, &complete, &code);
    return code;
}

void* representation_state(const Representation& representation)
{
    static std::mutex mutex;
    static auto* all = new std::forward_list<Representation>;
    const std::lock_guard lock(mutex);
    return &all->emplace_front(representation);
}

int representation_extent(MPI_Datatype datatype, MPI_Aint* extent, void* state)
{
    auto& representation = *static_cast<Representation*>(state);
    MPI_Fint code = MPI_SUCCESS;
    representation.extent(&datatype, extent, &representation.extra_state, &code);
    return code;
}

} // namespace moor::fortran
