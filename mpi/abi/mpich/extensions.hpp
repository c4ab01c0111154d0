// The bodies of MPICH's MPIX_ functions.
#pragma once

#include "mpi/call/arguments.hpp"

#include <memory>

namespace moor::mpi::mpich {

using Destructor = void(void* extra_state);
using UserFunction = void(void* in, void* in_and_out, MPI_Count count, MPI_Datatype type, void* extra_state);
using Handler = void(int handle, int code, void* extra_state);
using FileHandler = void(MPI_File handle, int code, void* extra_state);

// The destructor, if there is one, runs when the last copy of the result has gone.
std::shared_ptr<void> share_state(void* extra_state, Destructor* destructor);

void create_operator(UserFunction* function, Destructor* destructor, bool commutative, void* extra_state,
                     Ref<Operator>& made);

template <Errhandler::Suits suits, class Handle>
void create_errhandler(void (*function)(Handle, int, void*), Destructor* destructor, void* extra_state,
                       Ref<Errhandler>& made)
{
    const auto closure = [function, state = share_state(extra_state, destructor)](void* handle, int* code) {
        function(*static_cast<Handle*>(handle), *code, state.get());
    };
    made = make_ref<Errhandler>(closure, suits);
}

// These load the CUDA driver, if there is one.
int supports_cuda();
void query_gpu_support(int gpu_type, int& is_supported);

inline int answer_no()
{
    return 0;
}

void answer_no(const auto& /* subject */, int& answer)
{
    answer = 0;
}

// Only looks: it neither makes progress nor ends the request.
int is_complete(MPI_Request handle);

[[noreturn]] void refuse();

[[noreturn]] inline void refuse(const Communicator&)
{
    refuse();
}

} // namespace moor::mpi::mpich
