// ranks: 4
// network ranks: 3
// transports: shm network rxm rxd
#include "messages.h"

/* Every rank sends seeded random messages to rank 0, which takes them with random patterns and calls. Which
 * sender a wildcard picks is open, so the model is per sender: it must be its oldest message that fits. */

enum { MESSAGES = 150, TAGS = 4, COMMS = 2, MOST_RANKS = 8, LONGEST = 30000 };

struct planned {
    int comm;
    int tag;
    int count;
    int is_synchronous;
    int is_taken;
};

static struct planned plan[MOST_RANKS][MESSAGES];
static MPI_Comm comms[COMMS];
static unsigned long long random_state;

static int random_below(int limit)
{
    random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (int)((random_state >> 33) % limit);
}

static void make_plan(int seed)
{
    random_state = seed;
    for (int sender = 0; sender < size; sender++) {
        for (int index = 0; index < MESSAGES; index++) {
            struct planned* message = &plan[sender][index];
            message->comm = random_below(COMMS);
            message->tag = random_below(TAGS);
            message->count = 1 + random_below(random_below(8) == 0 ? LONGEST : 30);
            message->is_synchronous = random_below(5) == 0;
            message->is_taken = 0;
        }
    }
}

static int oldest_that_fits(int sender, int comm, int tag)
{
    for (int index = 0; index < MESSAGES; index++) {
        const struct planned* message = &plan[sender][index];
        if (!message->is_taken && message->comm == comm && (tag == MPI_ANY_TAG || tag == message->tag)) {
            return index;
        }
    }
    FAIL("rank %d sent nothing more that fits", sender);
}

struct receive {
    int comm;
    int source;
    int tag;
    int* data;
    MPI_Request request;
};

/* A pattern that fits some message that has not been taken. */
static struct receive random_receive(void)
{
    int place = random_below(size * MESSAGES);
    while (plan[place / MESSAGES][place % MESSAGES].is_taken) {
        place = (place + 1) % (size * MESSAGES);
    }
    const struct planned* message = &plan[place / MESSAGES][place % MESSAGES];
    const int source = random_below(2) == 0 ? MPI_ANY_SOURCE : place / MESSAGES;
    const int tag = random_below(2) == 0 ? MPI_ANY_TAG : message->tag;
    return (struct receive){message->comm, source, tag, blank(LONGEST), MPI_REQUEST_NULL};
}

static void check_against_model(const struct receive* receive, const MPI_Status* status)
{
    const int sender = receive->source == MPI_ANY_SOURCE ? status->MPI_SOURCE : receive->source;
    const int index = oldest_that_fits(sender, receive->comm, receive->tag);
    EXPECT_STATUS(*status, sender, plan[sender][index].tag, plan[sender][index].count);
    EXPECT_MESSAGE(receive->data, plan[sender][index].count, sender, index);
    plan[sender][index].is_taken = 1;
}

static void take_one(void)
{
    struct receive receive = random_receive();
    const MPI_Comm comm = comms[receive.comm];
    MPI_Status status;
    MPI_Message message;
    switch (random_below(3)) {
    case 0:
        MPI_Recv(receive.data, LONGEST, MPI_INT, receive.source, receive.tag, comm, &status);
        break;
    case 1:
        MPI_Probe(receive.source, receive.tag, comm, &status);
        MPI_Recv(receive.data, LONGEST, MPI_INT, status.MPI_SOURCE, status.MPI_TAG, comm, MPI_STATUS_IGNORE);
        break;
    default:
        MPI_Mprobe(receive.source, receive.tag, comm, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(receive.data, LONGEST, MPI_INT, &message, &status);
    }
    check_against_model(&receive, &status);
    free(receive.data);
}

/* Receives that were posted before anything was sent match in the order of posting. Some find nothing
 * left for them, and are cancelled once every message is known to have arrived. */
static int finish_posted(struct receive* posted, int count)
{
    int taken = 0;
    for (int index = 0; index < count; index++) {
        int cancelled;
        MPI_Status status;
        MPI_Cancel(&posted[index].request);
        MPI_Wait(&posted[index].request, &status);
        MPI_Test_cancelled(&status, &cancelled);
        if (!cancelled) {
            check_against_model(&posted[index], &status);
            taken++;
        }
        free(posted[index].data);
    }
    return taken;
}

static void play(int seed, int posted_count)
{
    struct receive posted[MESSAGES];
    int* out[MESSAGES];
    MPI_Request sends[MESSAGES + 1];
    make_plan(seed);
    for (int index = 0; rank == 0 && index < posted_count; index++) {
        struct receive* receive = &posted[index];
        *receive = random_receive();
        MPI_Irecv(receive->data, LONGEST, MPI_INT, receive->source, receive->tag, comms[receive->comm],
                  &receive->request);
    }
    MPI_Barrier(WORLD);
    for (int index = 0; index < MESSAGES; index++) {
        const struct planned* message = &plan[rank][index];
        out[index] = filled(message->count, index);
        (message->is_synchronous ? MPI_Issend : MPI_Isend)(out[index], message->count, MPI_INT, 0,
                                                           message->tag, comms[message->comm], &sends[index]);
    }
    MPI_Isend(NULL, 0, MPI_INT, 0, 0, WORLD, &sends[MESSAGES]);
    if (rank == 0) {
        for (int sender = 0; posted_count > 0 && sender < size; sender++) {
            MPI_Probe(sender, 0, WORLD, MPI_STATUS_IGNORE);
        }
        const int taken = finish_posted(posted, posted_count);
        EXPECT(taken >= posted_count / 2);
        for (int left = size * MESSAGES - taken; left > 0; left--) {
            take_one();
        }
        for (int sender = 0; sender < size; sender++) {
            MPI_Recv(NULL, 0, MPI_INT, sender, 0, WORLD, MPI_STATUS_IGNORE);
        }
    }
    MPI_Waitall(LENGTH(sends), sends, MPI_STATUSES_IGNORE);
    for (int index = 0; index < MESSAGES; index++) {
        free(out[index]);
    }
}

CASE(random_receives_and_probes_take_each_senders_oldest_message_that_fits)
{
    MPI_Comm_dup(WORLD, &comms[0]);
    MPI_Comm_dup(WORLD, &comms[1]);
    for (int seed = 1; seed <= 6; seed++) {
        play(seed, seed % 2 * MESSAGES);
    }
    MPI_Comm_free(&comms[0]);
    MPI_Comm_free(&comms[1]);
}
