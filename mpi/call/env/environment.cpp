// Versions, the processor's name, the clock, and memory.
#include "mpi/generated/environment.hpp"

#include "util/clock.hpp"

#include <ctime>
#include <unordered_set>

namespace moor::mpi {
namespace {

// What MPI_Alloc_mem has given out.
std::unordered_set<void*>& allocations()
{
    static auto* const addresses = new std::unordered_set<void*>;
    return *addresses;
}

} // namespace

void call::get_version(int& version, int& subversion)
{
    version = MPI_VERSION;
    subversion = MPI_SUBVERSION;
}

void call::get_library_version(char* version, int& resultlen)
{
    resultlen = copy_text(fmt::format("Moor MPI {}, for MPI {}.{} with {}", MOOR_MPI_VERSION, MPI_VERSION,
                                      MPI_SUBVERSION, abi::description),
                          version, MPI_MAX_LIBRARY_VERSION_STRING);
}

void call::get_processor_name(char* name, int& resultlen)
{
    resultlen = copy_text(current_runtime().node_name(), name, MPI_MAX_PROCESSOR_NAME);
}

double call::wtime()
{
    return seconds(Clock::now().time_since_epoch());
}

double call::wtick()
{
    timespec resolution = {};
    clock_getres(CLOCK_MONOTONIC, &resolution);
    return seconds(std::chrono::seconds(resolution.tv_sec) + std::chrono::nanoseconds(resolution.tv_nsec));
}

// It is there for profilers to intercept. The standard has the library itself do nothing.
void call::pcontrol(int) {}

void call::alloc_mem(Count size, Info* info, void* baseptr)
{
    if (size < 0) {
        reject(MPI_ERR_ARG, "size is {}, which is negative", size);
    }
    void* address = nullptr;
    if (posix_memalign(&address, requested_alignment(info), std::max<Count>(size, 1)) != 0) {
        reject(MPI_ERR_NO_MEM, "size is {}, and that much memory is not available", size);
    }
    allocations().insert(address);
    std::memcpy(baseptr, &address, sizeof address);
}

void call::free_mem(void* base)
{
    if (base != nullptr && allocations().erase(base) == 0) {
        reject(MPI_ERR_BASE, "base is {}, which is not from MPI_Alloc_mem, or has been freed", base);
    }
    std::free(base);
}

} // namespace moor::mpi
