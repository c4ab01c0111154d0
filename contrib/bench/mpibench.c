/* mpibench: small, self-checking MPI micro-benchmarks. Standard MPI-3 only.
 *
 *   mpiexec -n N mpibench [-t SECONDS] [CASE...]      (no CASE: all; -l: list)
 *
 * Prints "name value unit" on rank 0. A value is the median over timed batches
 * that together last about SECONDS (default 0.1). Point-to-point cases
 * use ranks 0 and 1; collectives use every rank. MB is 1e6 bytes.
 *
 * Checking: small payloads are checked on every iteration. Large ones carry a
 * stamp at both ends that is checked on every iteration, and are compared in
 * full after every batch, off the clock. Apart from the stamps a large send
 * buffer is not rewritten, so bandwidths are cache-warm figures.
 * A mismatch aborts with status 2.
 */
#include <mpi.h>

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD
#define CHECK(cond)                                                                                          \
    do {                                                                                                     \
        if (!(cond))                                                                                         \
            fail(#cond, __func__);                                                                           \
    } while (0)

enum { KIB = 1024, MIB = 1024 * 1024, WINDOW = 64, POSTED = 4096, MAX_BATCHES = 255 };

typedef int64_t word;
/* Runs `repeats` operations on `bytes` of payload and returns the seconds they took. */
typedef double batch_fn(long repeats, size_t bytes);

static int rank, size;
static double budget = 0.1;
static word *outbox, *inbox;
static word serial; /* advances in step on all ranks, so stale data never passes a check */

static void fail(const char* what, const char* where)
{
    fprintf(stderr, "mpibench: rank %d: %s: check failed: %s\n", rank, where, what);
    MPI_Abort(WORLD, 2);
    exit(2);
}

static double now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

static double start(void)
{
    MPI_Barrier(WORLD);
    return now();
}

static void fill(word* p, int n, word base)
{
    for (int i = 0; i < n; i++) {
        p[i] = base + i;
    }
}

static void stamp(word* p, int n, word value)
{
    p[0] = p[n - 1] = value;
}
static int stamped(const word* p, int n, word value)
{
    return p[0] == value && p[n - 1] == value;
}

/* True when everything between the two stamps is what fill(p, n, base) wrote. */
static int filled(const word* p, int n, word base)
{
    for (int i = 1; i < n - 1; i++) {
        if (p[i] != base + i) {
            return 0;
        }
    }
    return 1;
}

static int words(size_t bytes)
{
    return (int)(bytes / sizeof(word));
}

static void ack_to_0(void)
{
    if (rank == 1) {
        MPI_Send(NULL, 0, MPI_BYTE, 0, POSTED, WORLD);
    }
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 1, POSTED, WORLD, MPI_STATUS_IGNORE);
    }
}

static double pingpong(long repeats, size_t bytes)
{
    (void)bytes;
    double t = start();
    for (long i = 0; i < repeats; i++) {
        word out = ++serial;
        word in = 0;
        if (rank == 0) {
            MPI_Send(&out, 1, MPI_INT64_T, 1, 0, WORLD);
        }
        if (rank < 2) {
            MPI_Recv(&in, 1, MPI_INT64_T, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK(in == out);
        }
        if (rank == 1) {
            MPI_Send(&out, 1, MPI_INT64_T, 0, 0, WORLD);
        }
    }
    return (now() - t) / 2;
}

/* Windows of nonblocking sends from rank 0 to rank 1, each to and from its own buffer. */
static double stream(long repeats, size_t bytes)
{
    int n = words(bytes);
    int window = bytes <= 8 ? WINDOW : bytes <= 64 * KIB ? 16 : 2;
    MPI_Request requests[WINDOW];
    word base = ++serial;
    for (int w = 0; w < window && rank == 0; w++) {
        fill(outbox + w * n, n, base + w);
    }
    double t = start();
    for (long i = 0; i < repeats; i++, serial += window) {
        if (rank > 1) {
            continue;
        }
        for (int w = 0; w < window; w++) {
            if (rank == 0) {
                stamp(outbox + w * n, n, serial + w);
                MPI_Isend(outbox + w * n, n, MPI_INT64_T, 1, 0, WORLD, &requests[w]);
            } else {
                MPI_Irecv(inbox + w * n, n, MPI_INT64_T, 0, 0, WORLD, &requests[w]);
            }
        }
        MPI_Waitall(window, requests, MPI_STATUSES_IGNORE);
        for (int w = 0; w < window && rank == 1; w++) {
            CHECK(stamped(inbox + w * n, n, serial + w));
        }
        ack_to_0();
    }
    t = now() - t;
    for (int w = 0; w < window && rank == 1; w++) {
        CHECK(filled(inbox + w * n, n, base + w));
    }
    return t / window;
}

/* Every second 8-byte word, with the same vector type on both sides. */
static double vector(long repeats, size_t bytes)
{
    int n = words(bytes);
    int span = 2 * n - 1;
    MPI_Datatype type;
    MPI_Type_vector(n, 1, 2, MPI_INT64_T, &type);
    MPI_Type_commit(&type);
    word base = ++serial;
    fill(outbox, span, base);
    memset(inbox, 0, 2 * bytes);
    double t = start();
    for (long i = 0; i < repeats; i++) {
        stamp(outbox, span, ++serial);
        if (rank == 0) {
            MPI_Send(outbox, 1, type, 1, 0, WORLD);
        }
        if (rank == 1) {
            MPI_Recv(inbox, 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK(stamped(inbox, span, serial));
        }
        ack_to_0();
    }
    t = now() - t;
    for (int i = 1; i < span - 1 && rank == 1; i++) {
        CHECK(inbox[i] == (i % 2 ? 0 : base + i));
    }
    MPI_Type_free(&type);
    return t;
}

/* Rank 1 posts POSTED tags and rank 0 sends them last first. Posting is on the clock. */
static double match(long repeats, size_t bytes)
{
    static MPI_Request requests[POSTED];
    (void)bytes;
    double t = start();
    for (long i = 0; i < repeats; i++, serial += POSTED) {
        for (int tag = 0; tag < POSTED && rank == 1; tag++) {
            MPI_Irecv(inbox + tag, 1, MPI_INT64_T, 0, tag, WORLD, &requests[tag]);
        }
        ack_to_0();
        for (int tag = POSTED - 1; tag >= 0 && rank == 0; tag--) {
            word out = serial + tag;
            MPI_Send(&out, 1, MPI_INT64_T, 1, tag, WORLD);
        }
        if (rank == 1) {
            MPI_Waitall(POSTED, requests, MPI_STATUSES_IGNORE);
            for (int tag = 0; tag < POSTED; tag++) {
                CHECK(inbox[tag] == serial + tag);
            }
        }
        ack_to_0();
    }
    return (now() - t) / POSTED;
}

static double barrier(long repeats, size_t bytes)
{
    (void)bytes;
    double t = start();
    for (long i = 0; i < repeats; i++) {
        MPI_Barrier(WORLD);
    }
    return now() - t;
}

/* Sums of doubles that hold small integers, so every order of addition is exact. */
static double allreduce(long repeats, size_t bytes)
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
static double bcast(long repeats, size_t bytes)
{
    int n = words(bytes);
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
static double alltoall(long repeats, size_t bytes)
{
    int n = words(bytes);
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

enum unit { MICROSECONDS, MMSG_PER_S, MB_PER_S };

static const struct bench {
    const char* name;
    batch_fn* run;
    size_t bytes;
    enum unit unit;
    int min_ranks;
} benches[] = {
    {"pingpong_8", pingpong, 8, MICROSECONDS, 2},    {"msgrate_8", stream, 8, MMSG_PER_S, 2},
    {"bw_64k", stream, 64 * KIB, MB_PER_S, 2},       {"bw_4m", stream, 4 * MIB, MB_PER_S, 2},
    {"allreduce_8", allreduce, 8, MICROSECONDS, 1},  {"allreduce_1m", allreduce, MIB, MICROSECONDS, 1},
    {"barrier", barrier, 0, MICROSECONDS, 1},        {"bcast_1m", bcast, MIB, MICROSECONDS, 1},
    {"alltoall_8", alltoall, 8, MICROSECONDS, 1},    {"alltoall_64k", alltoall, 64 * KIB, MICROSECONDS, 1},
    {"vector_256k", vector, 256 * KIB, MB_PER_S, 2}, {"match_4096", match, 8, MICROSECONDS, 2},
};
enum { BENCH_COUNT = sizeof benches / sizeof *benches };

static int by_value(const void* a, const void* b)
{
    double x = *(const double*)a;
    double y = *(const double*)b;
    return (x > y) - (x < y);
}

/* One batch. Sets the slowest rank's seconds per operation and wall time, the same on all ranks. */
static void run_batch(const struct bench* b, long repeats, double* per_op, double* wall)
{
    double t = now();
    double v[2];
    v[0] = b->run(repeats, b->bytes) / (double)repeats;
    v[1] = now() - t;
    MPI_Allreduce(MPI_IN_PLACE, v, 2, MPI_DOUBLE, MPI_MAX, WORLD);
    *per_op = v[0];
    *wall = v[1];
}

static void measure(const struct bench* b)
{
    double sample[MAX_BATCHES];
    double per_op;
    double wall;
    double overhead;
    double spent = 0;
    long repeats = 1;
    int count = 0;
    run_batch(b, 1, &per_op, &wall); /* connections, page faults */
    run_batch(b, 1, &per_op, &overhead);
    for (wall = overhead; wall < budget / 50 || (wall < 2 * overhead && wall < budget / 5);) {
        run_batch(b, repeats *= 2, &per_op, &wall);
    }
    while (count < 3 || (count < MAX_BATCHES && spent < budget)) {
        run_batch(b, repeats, &sample[count++], &wall);
        spent += wall;
    }
    qsort(sample, (size_t)count, sizeof *sample, by_value);
    double s = sample[count / 2];
    if (rank != 0) {
        return;
    }
    switch (b->unit) {
    case MICROSECONDS:
        printf("%s %.4f us\n", b->name, s * 1e6);
        break;
    case MMSG_PER_S:
        printf("%s %.4f Mmsg/s\n", b->name, 1e-6 / s);
        break;
    case MB_PER_S:
        printf("%s %.1f MB/s\n", b->name, 1e-6 * (double)b->bytes / s);
        break;
    }
    fflush(stdout);
}

/* A field of /proc/self/smaps_rollup in MiB, or -1 where there is none. */
static double memory_mib(const char* field)
{
    char line[256];
    double mib = -1;
    FILE* f = fopen("/proc/self/smaps_rollup", "r");
    if (!f) {
        return mib;
    }
    while (fgets(line, sizeof line, f)) {
        if (!strncmp(line, field, strlen(field))) {
            mib = atof(line + strlen(field)) / KIB;
        }
    }
    fclose(f);
    return mib;
}

static void report_init(double seconds)
{
    double v[3] = {seconds * 1e3, memory_mib("Rss:"), memory_mib("Pss:")};
    MPI_Allreduce(MPI_IN_PLACE, v, 3, MPI_DOUBLE, MPI_MAX, WORLD);
    if (rank == 0) {
        printf("init %.2f ms\ninit_rss %.1f MiB\ninit_pss %.1f MiB\n", v[0], v[1], v[2]);
    }
}

static int selected(const char* name, int count, char** names)
{
    for (int i = 0; i < count; i++) {
        if (!strcmp(names[i], name)) {
            return 1;
        }
    }
    return count == 0;
}

int main(int argc, char** argv)
{
    if (argc == 2 && !strcmp(argv[1], "-l")) {
        puts("init");
        for (int i = 0; i < BENCH_COUNT; i++) {
            puts(benches[i].name);
        }
        return 0;
    }
    double t = now();
    MPI_Init(&argc, &argv);
    t = now() - t;
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);

    int count = argc - 1;
    char** names = argv + 1;
    if (count >= 2 && !strcmp(names[0], "-t")) {
        budget = atof(names[1]);
        names += 2;
        count -= 2;
    }
    for (int i = 0; i < count; i++) {
        int known = !strcmp(names[i], "init");
        for (int j = 0; j < BENCH_COUNT; j++) {
            known |= !strcmp(names[i], benches[j].name);
        }
        if (known) {
            continue;
        }
        if (rank == 0) {
            fprintf(stderr, "mpibench: unknown case '%s' (-l lists them)\n", names[i]);
        }
        MPI_Finalize();
        return 1;
    }

    if (selected("init", count, names)) {
        report_init(t);
    }
    size_t capacity = 8 * MIB + (size_t)size * 64 * KIB;
    outbox = aligned_alloc(4096, capacity);
    inbox = aligned_alloc(4096, capacity);
    CHECK(outbox && inbox);
    for (int i = 0; i < BENCH_COUNT; i++) {
        if (selected(benches[i].name, count, names) && size >= benches[i].min_ranks) {
            measure(&benches[i]);
        }
    }
    free(outbox);
    free(inbox);
    MPI_Finalize();
    return 0;
}
