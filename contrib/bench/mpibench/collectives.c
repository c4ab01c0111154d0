/* Collective cases, on all ranks. */
#include "bench.h"

double barrier(long repeats, size_t bytes)
{
    (void)bytes;
    double t = start();
    for (long i = 0; i < repeats; i++) {
        MPI_Barrier(WORLD);
    }
    return now() - t;
}

/* Sums of doubles that hold small integers, so every order of addition is exact. */
double allreduce(long repeats, size_t bytes)
{
    int n = (int)(bytes / sizeof(double));
    double* in = malloc(bytes);
    double* out = malloc(bytes);
    CHECK(in && out);
    double ranks = size * (size - 1.0) / 2;
    double base = (double)++serial;
    for (int i = 0; i < n; i++) {
        in[i] = base + i + rank;
        out[i] = -1;
    }
    double t = start();
    for (long i = 0; i < repeats; i++) {
        double value = (double)++serial;
        in[0] = in[n - 1] = value + rank;
        MPI_Allreduce(in, out, n, MPI_DOUBLE, MPI_SUM, WORLD);
        CHECK(out[0] == value * size + ranks && out[n - 1] == out[0]);
    }
    t = now() - t;
    for (int i = 1; i < n - 1; i++) {
        CHECK(out[i] == (base + i) * size + ranks);
    }
    free(in);
    free(out);
    return t;
}

/* Includes a barrier per broadcast, so that the root cannot run ahead. */
double bcast(long repeats, size_t bytes)
{
    int n = words(bytes);
    reserve(bytes);
    word base = ++serial;
    word* buf = rank == 0 ? outbox : inbox;
    fill(outbox, n, base);
    double t = start();
    for (long i = 0; i < repeats; i++) {
        stamp(outbox, n, ++serial);
        MPI_Bcast(buf, n, MPI_INT64_T, 0, WORLD);
        CHECK(stamped(buf, n, serial));
        MPI_Barrier(WORLD);
    }
    t = now() - t;
    CHECK(filled(buf, n, base));
    return t;
}

/* `bytes` to every rank. */
double alltoall(long repeats, size_t bytes)
{
    int n = words(bytes);
    reserve(size * bytes);
    word base = ++serial;
    word mine = (word)rank * size;
    for (int r = 0; r < size; r++) {
        fill(outbox + (size_t)r * n, n, base + mine + r);
    }
    double t = start();
    for (long i = 0; i < repeats; i++) {
        serial++;
        for (int r = 0; r < size; r++) {
            stamp(outbox + (size_t)r * n, n, serial + mine + r);
        }
        MPI_Alltoall(outbox, n, MPI_INT64_T, inbox, n, MPI_INT64_T, WORLD);
        for (int r = 0; r < size; r++) {
            CHECK(stamped(inbox + (size_t)r * n, n, serial + (word)r * size + rank));
        }
    }
    t = now() - t;
    for (int r = 0; r < size; r++) {
        CHECK(filled(inbox + (size_t)r * n, n, base + (word)r * size + rank));
    }
    return t;
}
