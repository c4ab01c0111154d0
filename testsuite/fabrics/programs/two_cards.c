// Cases for two ranks that each have two verbs cards, and a limit on locked memory.
#include "../../mpi/harness.h"
#include "fabric.h"

#include <sys/resource.h>

enum { LONG = 4 << 20 };

static unsigned char sent[LONG];
static unsigned char received[LONG];

CASE(long_messages_cross_both_cards)
{
    for (int round = 0; round < 20; round++) {
        MPI_Sendrecv(sent, LONG, MPI_BYTE, 1 - rank, 0, received, LONG, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    }
    EXPECT_EQUAL(counted().queue_pairs, 2);
}

// Each card has a cache of its own, and as much again may be registered outside it.
CASE(the_cards_together_stay_within_the_limit)
{
    struct rlimit limit;
    getrlimit(RLIMIT_MEMLOCK, &limit);
    const char* cache = getenv("FI_MR_CACHE_MAX_SIZE");
    EXPECT(cache != NULL && atoll(cache) > LONG);
    EXPECT(2 * (2 * atoll(cache)) <= (long long)limit.rlim_cur / 2);
}
