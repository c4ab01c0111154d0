/* Starts, ends or misuses MPI in the way that its argument names. test_lifecycle.py judges the outcome. */
#include <mpi.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LARGE = 1 << 20 };

static int rank;
static int size;
static char data[LARGE];

static void init(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
}

static void print_error(int code)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(code, text, &length);
    puts(text);
}

static void print_state(void)
{
    int initialized;
    int finalized;
    MPI_Initialized(&initialized);
    MPI_Finalized(&finalized);
    printf("initialized %d finalized %d\n", initialized, finalized);
}

static void before_init(void)
{
    print_error(MPI_Comm_size(MPI_COMM_WORLD, &size));
}

static void after_finalize(void)
{
    init();
    MPI_Finalize();
    print_error(MPI_Barrier(MPI_COMM_WORLD));
}

static void rank_one_fails(int aborts)
{
    init();
    if (rank == 1) {
        aborts ? MPI_Abort(MPI_COMM_WORLD, 42) : MPI_Send(data, 1, MPI_BYTE, 99, 0, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    puts("survived");
}

static void fatal_error(void)
{
    rank_one_fails(0);
}

static void abort_job(void)
{
    rank_one_fails(1);
}

static int say_goodbye(MPI_Comm comm, int keyval, void* name, void* state)
{
    (void)comm, (void)keyval, (void)state;
    MPI_Barrier(MPI_COMM_WORLD);
    printf("%s: ", (const char*)name);
    print_state();
    return MPI_SUCCESS;
}

static void states(void)
{
    print_state();
    init();
    for (int index = 0; index < 2; index++) {
        int keyval;
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, say_goodbye, &keyval, NULL);
        MPI_Comm_set_attr(MPI_COMM_SELF, keyval, index == 0 ? "older" : "newer");
        MPI_Comm_free_keyval(&keyval);
    }
    MPI_Finalize();
    print_state();
}

/* Rank 0 finalizes with two sends unfinished, long before they are received. */
static void late_receiver(void)
{
    init();
    if (rank == 0) {
        MPI_Request request;
        memset(data, 7, LARGE);
        MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
        MPI_Bsend(data, LARGE, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        MPI_Isend(data, LARGE, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
    }
    for (int index = 0; rank == 1 && index < 2; index++) {
        usleep(100000);
        MPI_Recv(memset(data, 0, LARGE), LARGE, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        printf("%d\n", data[LARGE - 1]);
    }
    MPI_Finalize();
}

static void finalize_at_exit(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    print_state();
}

static void exit_handler(void)
{
    atexit(finalize_at_exit);
    init();
}

static void* count_ranks_in_a_session(void* label)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    int count = 1;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, label, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comm);
    printf("%s %d\n", (const char*)label, count);
    MPI_Comm_disconnect(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
    return NULL;
}

static void sessions_around_the_world(void)
{
    count_ranks_in_a_session("first");
    count_ranks_in_a_session("second");
    init();
    count_ranks_in_a_session("during");
    MPI_Finalize();
    count_ranks_in_a_session("after");
}

static void sessions_in_threads(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, count_ranks_in_a_session, "other");
    count_ranks_in_a_session("main");
    pthread_join(thread, NULL);
}

/* Rank 0 alone has a session open when all of them finalize. */
static void one_session_outlasts_the_world(void)
{
    MPI_Session session = MPI_SESSION_NULL;
    init();
    if (rank == 0) {
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    }
    MPI_Finalize();
    count_ranks_in_a_session("after");
    if (rank == 0) {
        MPI_Session_finalize(&session);
    }
}

static void failure_between_sessions(void)
{
    count_ranks_in_a_session("first");
    const char* launched_rank = getenv("MOOR_RANK");
    if (launched_rank != NULL && strcmp(launched_rank, "1") == 0) {
        exit(7);
    }
    count_ranks_in_a_session("second");
}

static MPI_Session lasting_session;

static void finalize_the_session_at_exit(void)
{
    MPI_Session_finalize(&lasting_session);
    puts("closed");
}

static void session_exit_handler(void)
{
    atexit(finalize_the_session_at_exit);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &lasting_session);
}

static void footprint(void)
{
    char line[200];
    init();
    MPI_Barrier(MPI_COMM_WORLD);
    FILE* memory = fopen("/proc/self/smaps_rollup", "r");
    while (memory != NULL && fgets(line, sizeof line, memory) != NULL) {
        if (strncmp(line, "Pss:", 4) == 0) {
            fputs(line, stdout);
        }
    }
    MPI_Finalize();
}

static void world_without_init(void)
{
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Barrier(MPI_COMM_WORLD);
}

#define SCENARIO(name)                                                                                       \
    if (argc == 2 && strcmp(argv[1], #name) == 0) {                                                          \
        name();                                                                                              \
        return 0;                                                                                            \
    }

int main(int argc, char** argv)
{
    SCENARIO(before_init)
    SCENARIO(after_finalize)
    SCENARIO(fatal_error)
    SCENARIO(abort_job)
    SCENARIO(states)
    SCENARIO(late_receiver)
    SCENARIO(exit_handler)
    SCENARIO(sessions_around_the_world)
    SCENARIO(sessions_in_threads)
    SCENARIO(one_session_outlasts_the_world)
    SCENARIO(failure_between_sessions)
    SCENARIO(session_exit_handler)
    SCENARIO(footprint)
    SCENARIO(world_without_init)
    return 2;
}
