// Hides /proc/kallsyms from the prober's libfabric, by taking the place of the C library's fopen.
//
// The verbs provider reads that whole file as it starts, up to twice, for 0.15 s of CPU. It does so even on a
// node with no RDMA device, and only to learn whether it can register GPU memory, which no probe does.
#include <dlfcn.h>

#include <cerrno>
#include <cstdio>
#include <string_view>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the library's names are reserved
extern "C" __attribute__((visibility("default"))) FILE* fopen(const char* path, const char* mode)
{
    static const auto next = reinterpret_cast<decltype(fopen)*>(dlsym(RTLD_NEXT, "fopen"));
    if (path == std::string_view("/proc/kallsyms")) {
        errno = ENOENT;
        return nullptr;
    }
    return next(path, mode);
}
