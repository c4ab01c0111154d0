/* Preloaded, it makes libfabric's clock run ten times as fast, and nobody else's.
 * It also adds a month: on a node with less uptime, an overflow keeps ofi_rxd from reaching its last resend.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { haste = 10, billion = 1000000000, month = 30 * 86400 };

int clock_gettime(clockid_t clock, struct timespec* time)
{
    const int result = (int)syscall(SYS_clock_gettime, clock, time);
    Dl_info caller;
    if (dladdr(__builtin_return_address(0), &caller) != 0 && strstr(caller.dli_fname, "libfabric") != NULL) {
        time->tv_sec = month + time->tv_sec * haste + time->tv_nsec * haste / billion;
        time->tv_nsec = time->tv_nsec * haste % billion;
    }
    return result;
}
