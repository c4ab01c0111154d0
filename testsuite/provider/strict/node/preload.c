// Preloaded into a job on the staged cluster, for what namespaces cannot stage: libibverbs, and a limit on
// locked memory above the machine's. STRICT_MEMLOCK gives that in bytes; by default there is none.
#define _GNU_SOURCE

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

// libfabric links the real libibverbs, which finds no device. So its own providers stay out of the way.
void* dlopen(const char* file, int mode)
{
    void* (*next)(const char*, int) = dlsym(RTLD_NEXT, "dlopen");
    const bool is_verbs = file != NULL && strcmp(file, "libibverbs.so.1") == 0;
    return is_verbs ? next(getenv("STRICT_LIBIBVERBS"), mode & ~RTLD_GLOBAL) : next(file, mode);
}

int getrlimit(__rlimit_resource_t resource, struct rlimit* limit)
{
    if (resource != RLIMIT_MEMLOCK) {
        return prlimit(0, resource, NULL, limit);
    }
    const char* bytes = getenv("STRICT_MEMLOCK");
    limit->rlim_cur = limit->rlim_max = bytes != NULL ? strtoull(bytes, NULL, 0) : RLIM_INFINITY;
    return 0;
}

int setrlimit(__rlimit_resource_t resource, const struct rlimit* limit)
{
    return resource == RLIMIT_MEMLOCK ? 0 : prlimit(0, resource, limit, NULL);
}
