// Stands for a libfabric that is too old. Only its version may be asked for.
#include <stdint.h>
#include <stdlib.h>

uint32_t fi_version(void)
{
    return 1 << 16 | 5;
}

#define NEVER_CALLED(name)                                                                                   \
    void name(void)                                                                                          \
    {                                                                                                        \
        abort();                                                                                             \
    }

NEVER_CALLED(fi_dupinfo)
NEVER_CALLED(fi_fabric)
NEVER_CALLED(fi_freeinfo)
NEVER_CALLED(fi_getinfo)
NEVER_CALLED(fi_strerror)
