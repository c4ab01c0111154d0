/* What the cases of mpibench share.
 *
 * Small payloads are checked on every iteration. Large ones carry a stamp at both ends that is checked on
 * every iteration, and are compared in full after every batch, off the clock. A mismatch aborts with
 * status 2.
 */
#pragma once

#include <mpi.h>

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __func__))

enum { KIB = 1024, MIB = 1024 * 1024 };

typedef int64_t word;

/* Runs `repeats` operations on `bytes` of payload and returns the seconds that they took. */
typedef double batch_fn(long repeats, size_t bytes);

batch_fn pingpong, pingpong_rewritten, pingpong_cold, stream, vector, match, halo; /* messages.c */
batch_fn barrier, allreduce, bcast, alltoall;                                      /* collectives.c */
batch_fn put_flush, fetch_op;                                                      /* windows.c */
batch_fn write_columns, write_blocks;                                              /* files.c */

/* waits.c. Returns 0 if it has no such case. */
int run_wait_case(const char* name);

extern int rank, size;
extern word *outbox, *inbox;
extern word serial; /* advances in step on all ranks, so stale data never passes a check */

_Noreturn void fail(const char* what, const char* where);
double now(void);

/* Makes both boxes at least this large. */
void reserve(size_t bytes);

static inline double start(void)
{
    MPI_Barrier(WORLD);
    return now();
}

static inline void fill(word* p, int n, word base)
{
    for (int i = 0; i < n; i++) {
        p[i] = base + i;
    }
}

static inline void stamp(word* p, int n, word value)
{
    p[0] = p[n - 1] = value;
}

static inline int stamped(const word* p, int n, word value)
{
    return p[0] == value && p[n - 1] == value;
}

/* True when everything between the two stamps is what fill(p, n, base) wrote. */
static inline int filled(const word* p, int n, word base)
{
    for (int i = 1; i < n - 1; i++) {
        if (p[i] != base + i) {
            return 0;
        }
    }
    return 1;
}

static inline int words(size_t bytes)
{
    return (int)(bytes / sizeof(word));
}
