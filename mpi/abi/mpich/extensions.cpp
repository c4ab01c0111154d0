#include "mpi/abi/mpich/extensions.hpp"

#include "engine/lock.hpp"
#include "memory/driver_watch.hpp"

namespace moor::mpi::mpich {

std::shared_ptr<void> share_state(void* extra_state, Destructor* destructor)
{
    const auto destroy = [destructor](void* state) {
        if (destructor != nullptr) {
            engine::library_lock.when_released([destructor, state] { destructor(state); });
        }
    };
    return {extra_state, destroy};
}

void create_operator(UserFunction* function, Destructor* destructor, bool commutative, void* extra_state,
                     Ref<Operator>& made)
{
    const auto closure = [function, state = share_state(extra_state, destructor)](
                             void* in, void* in_and_out, MPI_Count* count, MPI_Datatype* type) {
        function(in, in_and_out, *count, *type, state.get());
    };
    made = make_ref<Operator>(closure, commutative);
}

int supports_cuda()
{
    return memory::load_driver() ? 1 : 0;
}

void query_gpu_support(int gpu_type, int& is_supported)
{
    if (gpu_type != MPIX_GPU_SUPPORT_CUDA && gpu_type != MPIX_GPU_SUPPORT_ZE &&
        gpu_type != MPIX_GPU_SUPPORT_HIP) {
        reject(MPI_ERR_ARG, "gpu_type is {}, which is no type of GPU\n  try: MPIX_GPU_SUPPORT_CUDA",
               gpu_type);
    }
    is_supported = gpu_type == MPIX_GPU_SUPPORT_CUDA && engine::call_unlocked(memory::load_driver) ? 1 : 0;
}

int is_complete(MPI_Request handle)
{
    const engine::Guard guard;
    const Request* request = find<Request>(handle);
    return request == nullptr || request->is_done() ? 1 : 0;
}

void refuse()
{
    reject(MPI_ERR_UNSUPPORTED_OPERATION,
           "this is an extension of MPICH's, which Moor does not have\n"
           "  try: switch off the program's use of it, or rebuild the program with Moor's mpicc");
}

} // namespace moor::mpi::mpich
