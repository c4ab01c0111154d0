/* mpibench: small, self-checking MPI benchmarks, in standard MPI-3.
 *
 *   mpiexec -n N mpibench [-t SECONDS] [-c FILE] CASE...
 *
 * A case is `init`, `idle`, or a name from the table below. One that ends in an underscore takes a size in
 * bytes, as in bw_64k. Rank 0 prints "case value unit" for each. A value is the median over timed batches
 * that together last about SECONDS (default 0.1). MB is 1e6 bytes.
 *
 * The cases in waits.c take a time instead, as in wake_10ms, and ignore -t.
 *
 * With -c, two ranks of one node share a new FILE, and follow each value with "crossing_case value us".
 */
#include "bench.h"
#include "crossing.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { MAX_BATCHES = 255 };

int rank, size;
word *outbox, *inbox;
word serial;
static double budget = 0.1;
static atomic_long* shared_word;

void fail(const char* what, const char* where)
{
    fprintf(stderr, "mpibench: rank %d: %s: check failed: %s\n", rank, where, what);
    MPI_Abort(WORLD, 2);
    exit(2);
}

double now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

void reserve(size_t bytes)
{
    static size_t capacity;
    if (bytes > capacity) {
        capacity = (bytes / MIB + 1) * MIB;
        free(outbox);
        free(inbox);
        outbox = aligned_alloc(4096, capacity);
        inbox = aligned_alloc(4096, capacity);
        CHECK(outbox && inbox);
        memset(outbox, 1, capacity);
        memset(inbox, 1, capacity);
    }
}

enum unit { MICROSECONDS, MMSG_PER_S, MB_PER_S };

static const struct bench {
    const char* name;
    batch_fn* run;
    enum unit unit;
    size_t least_bytes;
    size_t bytes; /* from the command line */
} benches[] = {
    {"pingpong_", pingpong, MICROSECONDS, 0, 0},
    {"rewritten_", pingpong_rewritten, MICROSECONDS, 0, 0},
    {"cold_", pingpong_cold, MICROSECONDS, 0, 0},
    {"msgrate_", stream, MMSG_PER_S, 8, 0},
    {"bw_", stream, MB_PER_S, 8, 0},
    {"vector_", vector, MB_PER_S, 8, 0},
    {"match_4096", match, MICROSECONDS, 0, 0},
    {"halo_", halo, MICROSECONDS, 8, 0},
    {"barrier", barrier, MICROSECONDS, 0, 0},
    {"allreduce_", allreduce, MICROSECONDS, 8, 0},
    {"bcast_", bcast, MICROSECONDS, 8, 0},
    {"alltoall_", alltoall, MICROSECONDS, 8, 0},
    {"put_flush", put_flush, MICROSECONDS, 0, 0},
    {"fetch_op", fetch_op, MICROSECONDS, 0, 0},
    {"columns_", write_columns, MB_PER_S, 8, 0},
    {"blocks_", write_blocks, MB_PER_S, 8, 0},
};

/* Its `run` is null if there is no such case. */
static struct bench find_bench(const char* name)
{
    for (size_t i = 0; i < sizeof benches / sizeof *benches; i++) {
        struct bench found = benches[i];
        const size_t length = strlen(found.name);
        if (strncmp(name, found.name, length) != 0) {
            continue;
        }
        char* rest = (char*)name + length;
        if (found.name[length - 1] == '_') {
            found.bytes = strtoul(rest, &rest, 10);
            const size_t factor = *rest == 'k' ? KIB : *rest == 'm' ? MIB : 1;
            found.bytes *= factor;
            rest += factor != 1;
        }
        if (*rest == 0 && found.bytes >= found.least_bytes && found.bytes % sizeof(word) == 0 &&
            found.bytes <= (size_t)256 * MIB) {
            found.name = name;
            return found;
        }
    }
    return (struct bench){0};
}

static void share_word(const char* path)
{
    const int file = open(path, O_RDWR | O_CREAT, 0600);
    CHECK(size == 2 && file >= 0 && ftruncate(file, sizeof *shared_word) == 0);
    shared_word = mmap(NULL, sizeof *shared_word, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(shared_word != MAP_FAILED && *shared_word == 0 && close(file) == 0);
    MPI_Barrier(WORLD);
    CHECK(rank != 0 || unlink(path) == 0);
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
    struct sample samples[MAX_BATCHES];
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
        run_batch(b, repeats, &samples[count].seconds, &wall);
        samples[count++].crossing = shared_word != NULL ? crossing_seconds(shared_word, rank) : 0;
        spent += wall;
    }
    qsort(samples, (size_t)count, sizeof *samples, by_seconds);
    double s = samples[count / 2].seconds;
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
    if (shared_word != NULL) {
        printf("crossing_%s %.4f us\n", b->name, samples[count / 2].crossing * 1e6);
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

/* After every rank has talked to every other: the shared memory for each, and what rank 0 then pays for a
 * poll while the others sleep. */
static void report_idle(void)
{
    enum { POLLS = 100000 };
    alltoall(64, KIB);
    double shared = memory_mib("Pss_Shmem:");
    MPI_Allreduce(MPI_IN_PLACE, &shared, 1, MPI_DOUBLE, MPI_SUM, WORLD);
    if (rank != 0) {
        nanosleep(&(struct timespec){.tv_sec = 2}, NULL);
        return;
    }
    nanosleep(&(struct timespec){.tv_nsec = 500000000}, NULL);
    double t = 0;
    for (int poll = -POLLS, found; poll < POLLS; poll++) {
        t = poll == 0 ? now() : t;
        MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &found, MPI_STATUS_IGNORE);
    }
    printf("idle_poll %.4f us\nidle_shared %.2f MiB\n", (now() - t) / POLLS * 1e6, shared / size);
}

int main(int argc, char** argv)
{
    double t = now();
    MPI_Init(&argc, &argv);
    t = now() - t;
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(size >= 2);

    int status = 0;
    for (int i = 1; i < argc && status == 0; i++) {
        const struct bench bench = find_bench(argv[i]);
        if (strcmp(argv[i], "-t") == 0 && i + 1 < argc) {
            budget = atof(argv[++i]);
        } else if (strcmp(argv[i], "-c") == 0 && i + 1 < argc) {
            share_word(argv[++i]);
        } else if (strcmp(argv[i], "init") == 0) {
            report_init(t);
        } else if (strcmp(argv[i], "idle") == 0) {
            report_idle();
        } else if (bench.run != NULL) {
            measure(&bench);
        } else if (!run_wait_case(argv[i])) {
            status = 1;
            if (rank == 0) {
                fprintf(stderr, "mpibench: '%s' is no case, or its size is not a multiple of 8 up to 256m\n",
                        argv[i]);
            }
        }
    }
    free(outbox);
    free(inbox);
    MPI_Finalize();
    return status;
}
