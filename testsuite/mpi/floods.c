// A receiver that is flooded grows by less than 64 MiB over all of these cases, and keeps the order.
// ranks: 2
#include "messages.h"

#include <sys/resource.h>

enum { MIB = 1 << 20, WINDOW = 251, MOST_INTS = 2000 };

static long peak_kib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/* Each message has its own tag, and the one that the receiver wants first is sent last. */
static void send_flood(int messages, int count)
{
    int* data = filled(count + WINDOW, 0);
    MPI_Request* requests = malloc(messages * sizeof *requests);
    for (int tag = 0; tag < messages; tag++) {
        MPI_Isend(data + tag % WINDOW, count, MPI_INT, 1, tag, WORLD, &requests[tag]);
    }
    MPI_Send(NULL, 0, MPI_INT, 1, messages, WORLD);
    MPI_Barrier(WORLD);
    MPI_Waitall(messages, requests, MPI_STATUSES_IGNORE);
    free(requests);
    free(data);
}

/* Each kind of wildcard that misses the oldest message has the waiting ones filed once more. */
static void search_with_wildcards(int last_tag)
{
    int is_found = 0;
    MPI_Probe(MPI_ANY_SOURCE, last_tag, WORLD, MPI_STATUS_IGNORE);
    MPI_Iprobe(1, MPI_ANY_TAG, WORLD, &is_found, MPI_STATUS_IGNORE);
    EXPECT(!is_found);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_SELF, &is_found, MPI_STATUS_IGNORE);
    EXPECT(!is_found);
}

/* Since the first call. */
static void expect_little_growth(void)
{
    static long before;
    before = before != 0 ? before : peak_kib();
    if (peak_kib() - before >= 64L * 1024 && !IS_SANITIZED) {
        FAIL("it has grown by %ld KiB", peak_kib() - before);
    }
}

static void receive_flood(int messages, int count)
{
    static int data[MOST_INTS];
    expect_little_growth();
    MPI_Recv(NULL, 0, MPI_INT, 0, messages, WORLD, MPI_STATUS_IGNORE);
    search_with_wildcards(messages - 1);
    MPI_Barrier(WORLD);
    for (int tag = 0; tag < messages; tag++) {
        MPI_Status status;
        MPI_Recv(data, count, MPI_INT, 0, tag % 2 == 0 ? tag : MPI_ANY_TAG, WORLD, &status);
        EXPECT_EQUAL(status.MPI_TAG, tag);
        EXPECT_EQUAL(data[count - 1], element(0, 0, tag % WINDOW + count - 1));
    }
    expect_little_growth();
}

static void flood(int messages, int count)
{
    (rank == 0 ? send_flood : receive_flood)(messages, count);
}

/* With a gibibyte among the slow tests, and otherwise with twice the bound. */
CASE(messages_of_8000_bytes)
{
    flood((getenv("TEST_SLOW") != NULL ? 1024 : 128) * MIB / (MOST_INTS * (int)sizeof(int)), MOST_INTS);
}

CASE(so_many_messages_that_their_envelopes_alone_would_pass_the_bound)
{
    if (getenv("TEST_SLOW") != NULL) {
        flood(4 * MIB, 256 / sizeof(int));
    }
    flood(600000, 1);
}
