// Hides /proc/kallsyms from the prober's libfabric, by taking the place of the C library's fopen.
//
// The verbs provider reads that whole file as it starts, up to twice, for 0.15 s of CPU. It does so even on a
// node with no RDMA device, and only to learn whether it can register GPU memory. So it may read the file
// only where the answer matters.
#include "prober/gpu_check.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <string_view>

namespace {

bool could_verbs_reach_a_gpu()
{
    return moor::prober::best_gpu_path() == moor::plan::GpuPath::direct &&
           access("/dev/infiniband", F_OK) == 0;
}

} // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the library's names are reserved
extern "C" __attribute__((visibility("default"))) FILE* fopen(const char* path, const char* mode)
{
    static const auto next = reinterpret_cast<decltype(fopen)*>(dlsym(RTLD_NEXT, "fopen"));
    if (path == std::string_view("/proc/kallsyms") && !could_verbs_reach_a_gpu()) {
        errno = ENOENT;
        return nullptr;
    }
    return next(path, mode);
}
