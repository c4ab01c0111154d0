/* How long a cache line takes to cross between two processes that each have a CPU.
 *
 * The host of a virtual machine moves its CPUs about, so that they share a cache in one second and not in
 * the next. That changes every figure by up to four times, and only this tells which was measured.
 */
#pragma once

#include <stdatomic.h>
#include <time.h>

/* Both call it with the same shared word, which starts at zero. Their sides are 0 and 1. */
static inline double crossing_seconds(atomic_long* shared, int side)
{
    enum { TRIPS = 100 };
    static long turn;
    struct timespec times[2];
    for (int trip = -1; trip < TRIPS; trip++, turn += 2) {
        while (atomic_load_explicit(shared, memory_order_acquire) != turn + side) {
        }
        atomic_store_explicit(shared, turn + side + 1, memory_order_release);
        if (trip == 0 || trip == TRIPS - 1) {
            clock_gettime(CLOCK_MONOTONIC, &times[trip != 0]);
        }
    }
    const long nanoseconds =
        (times[1].tv_sec - times[0].tv_sec) * 1000000000 + times[1].tv_nsec - times[0].tv_nsec;
    return 1e-9 * (double)nanoseconds / (2 * (TRIPS - 1));
}

/* A timed batch, and the crossing just after it. */
struct sample {
    double seconds;
    double crossing;
};

static inline int by_seconds(const void* one, const void* another)
{
    const double left = ((const struct sample*)one)->seconds;
    const double right = ((const struct sample*)another)->seconds;
    return (left > right) - (left < right);
}
