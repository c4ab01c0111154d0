/* session_exit SCENE HOW STATUS: the last rank plays its part in the scene, and then ends by "exit", "_exit"
 * or "signal". The others go on once it has gone, and each prints "finished". The working folder is shared.
 */
#include <mpi.h>

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { LARGE = 1 << 20 };

typedef struct {
    MPI_Session session;
    MPI_Comm comm;
} Session;

static char** words;
static int rank;
static int size;
static int last_ranks_lock;
static int data[LARGE];

static void expect(int actual, int expected)
{
    if (actual != expected) {
        printf("rank %d has %d for %d\n", rank, actual, expected);
    }
}

/* Its communicator leaves out the last `absent` ranks. */
static Session open_session(int absent)
{
    Session opened;
    MPI_Group world;
    MPI_Group group;
    int count = 1;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &opened.session);
    MPI_Group_from_session_pset(opened.session, "mpi://WORLD", &world);
    MPI_Group_rank(world, &rank);
    MPI_Group_size(world, &size);
    if (rank == size - 1) {
        flock(last_ranks_lock, LOCK_EX);
    }
    MPI_Group_range_incl(world, 1, (int[][3]){{0, size - 1 - absent, 1}}, &group);
    MPI_Comm_create_from_group(group, "some", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &opened.comm);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, opened.comm);
    expect(count, size - absent);
    return opened;
}

static void close_session(Session opened)
{
    MPI_Comm_disconnect(&opened.comm);
    MPI_Session_finalize(&opened.session);
}

static void end_last_rank(void)
{
    const int status = atoi(words[3]);
    if (rank != size - 1) {
        flock(last_ranks_lock, LOCK_SH);
        usleep(300000); /* for the job to be ended, if it is going to be */
    } else if (strcmp(words[2], "exit") == 0) {
        exit(status);
    } else if (strcmp(words[2], "_exit") == 0) {
        _exit(status);
    } else {
        raise(status - 128);
    }
}

static void once(void)
{
    close_session(open_session(0));
    end_last_rank();
}

static void twice(void)
{
    close_session(open_session(0));
    once();
}

static void after_the_world(void)
{
    MPI_Init(NULL, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    once();
}

static void across_the_world(void)
{
    const Session opened = open_session(0);
    MPI_Init(NULL, NULL);
    MPI_Finalize();
    close_session(opened);
    end_last_rank();
}

static void others_finalize(void)
{
    once();
    MPI_Init(NULL, NULL);
    MPI_Finalize();
}

static void others_go_on(void)
{
    once();
    close_session(open_session(1));
}

/* The others are outside MPI, with their session open, while the last rank finalizes. */
static void others_stay_open(void)
{
    Session opened = open_session(0);
    MPI_Comm_disconnect(&opened.comm);
    if (rank != size - 1) {
        end_last_rank();
    }
    MPI_Session_finalize(&opened.session);
    end_last_rank();
}

/* Rank 0 is slow to receive what the last rank sends, and nobody disconnects. */
static void last_words(void)
{
    Session opened = open_session(0);
    usleep(rank == 0 ? 200000 : 0);
    for (int count = LARGE; count >= 1; count /= 32) {
        data[count - 1] = rank == 0 ? 0 : count;
        if (rank == size - 1) {
            MPI_Send(data, count, MPI_INT, 0, 0, opened.comm);
        } else if (rank == 0) {
            MPI_Recv(data, count, MPI_INT, size - 1, 0, opened.comm, MPI_STATUS_IGNORE);
            expect(data[count - 1], count);
        }
    }
    MPI_Comm_free(&opened.comm);
    MPI_Session_finalize(&opened.session);
    end_last_rank();
}

/* The others finalize the shared session without disconnecting, and stay outside MPI with another one open.
 */
static void others_have_two(void)
{
    MPI_Session second;
    Session opened = open_session(0);
    MPI_Bcast(data, 1, MPI_INT, size - 1, opened.comm);
    MPI_Comm_free(&opened.comm);
    if (rank != size - 1) {
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &second);
    }
    MPI_Session_finalize(&opened.session);
    end_last_rank();
    MPI_Session_finalize(&second);
}

static void* open_and_finalize_late(void* session)
{
    usleep(100000);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session);
    usleep(400000);
    MPI_Session_finalize(session);
    return NULL;
}

/* A thread of the last rank opens a session while its last one waits for rank 0 to acknowledge. */
static void overtaken(void)
{
    MPI_Session second;
    pthread_t thread;
    Session opened = open_session(0);
    if (rank == size - 1) {
        MPI_Send(data, 1, MPI_INT, 0, 0, opened.comm);
        pthread_create(&thread, NULL, open_and_finalize_late, &second);
    } else if (rank == 0) {
        usleep(300000);
        MPI_Recv(data, 1, MPI_INT, size - 1, 0, opened.comm, MPI_STATUS_IGNORE);
    }
    MPI_Comm_free(&opened.comm);
    MPI_Session_finalize(&opened.session);
    if (rank == size - 1) {
        pthread_join(thread, NULL);
    }
    end_last_rank();
}

static void is_needed(void)
{
    once();
    open_session(0);
}

static void is_in_second_session(void)
{
    close_session(open_session(0));
    const Session opened = open_session(0);
    end_last_rank();
    close_session(opened);
}

/* Only the last rank ends early, and nobody waits for it to. */
static void in_haste(void)
{
    close_session(open_session(0));
    if (rank == size - 1) {
        end_last_rank();
    }
    usleep(300000);
    close_session(open_session(1));
}

/* Every rank ends as the last does, straight after a large message to each of the others. */
static void all_at_once(void)
{
    Session opened = open_session(0);
    const int count = LARGE / 2 / size;
    MPI_Alltoall(data, count, MPI_INT, data + LARGE / 2, count, MPI_INT, opened.comm);
    MPI_Comm_free(&opened.comm);
    MPI_Session_finalize(&opened.session);
    rank = size - 1;
    end_last_rank();
}

#define SCENE(name)                                                                                          \
    if (argc == 4 && strcmp(argv[1], #name) == 0) {                                                          \
        name();                                                                                              \
        puts("finished");                                                                                    \
        return 0;                                                                                            \
    }

int main(int argc, char** argv)
{
    words = argv;
    last_ranks_lock = open("last-rank", O_CREAT | O_RDWR | O_CLOEXEC, 0666);
    SCENE(once)
    SCENE(twice)
    SCENE(after_the_world)
    SCENE(across_the_world)
    SCENE(others_finalize)
    SCENE(others_go_on)
    SCENE(others_stay_open)
    SCENE(last_words)
    SCENE(others_have_two)
    SCENE(overtaken)
    SCENE(is_needed)
    SCENE(is_in_second_session)
    SCENE(in_haste)
    SCENE(all_at_once)
    return 2;
}
