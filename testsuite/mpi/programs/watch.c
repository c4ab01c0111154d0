/* The thread that has the network's paths checked. Its visits also move messages, which is how they show.
 * WATCH_LEVEL gives the level of thread support, and WATCH_NO_MEMBARRIER takes that system call away. */
#define THREAD_LEVEL atoi(getenv("WATCH_LEVEL"))
#include "../background.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define WORLD MPI_COMM_WORLD

__attribute__((constructor)) static void refuse_membarrier_if_asked(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct sock_fprog filter = {LENGTH(steps), steps};
    if (getenv("WATCH_NO_MEMBARRIER") != NULL && (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
                                                  prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)) {
        abort();
    }
}

static int word;

/* Rank 1 runs `pass_time` until rank 0's message is in `word`. */
static void receive_during(void (*pass_time)(void))
{
    MPI_Request request;
    word = 0;
    if (rank == 1) {
        MPI_Irecv(&word, 1, MPI_INT, 0, 0, WORLD, &request);
        MPI_Send(NULL, 0, MPI_INT, 0, 1, WORLD);
        pass_time();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 1, 1, WORLD, MPI_STATUS_IGNORE);
        MPI_Send(&size, 1, MPI_INT, 1, 0, WORLD);
    }
}

static void sleep_outside(void)
{
    await_value(&word, size);
}

CASE(only_a_job_with_a_network_has_the_thread)
{
    EXPECT_EQUAL(progress_threads(), getenv("MOOR_SHM") != NULL);
}

CASE(a_rank_that_makes_no_call_is_visited)
{
    receive_during(sleep_outside);
}

static void stay_inside(void)
{
    static double operands[2][1 << 16];
    for (const double began = MPI_Wtime(); peek(&word) != size;) {
        MPI_Reduce_local(operands[0], operands[1], LENGTH(operands[0]), MPI_DOUBLE, MPI_SUM);
        EXPECT(MPI_Wtime() - began < PATIENCE_IN_MILLISECONDS / 1000.0);
    }
}

CASE(so_is_one_that_is_nearly_always_in_calls_that_never_poll)
{
    receive_during(stay_inside);
}

static int sleep_in_callback(MPI_Comm comm, int key, void* value, void* state)
{
    (void)comm, (void)key, (void)value, (void)state;
    sleep_outside();
    return MPI_SUCCESS;
}

static void call_back(void)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, sleep_in_callback, &key, NULL);
    MPI_Comm_set_attr(WORLD, key, NULL);
    MPI_Comm_delete_attr(WORLD, key);
    MPI_Comm_free_keyval(&key);
}

CASE(so_is_one_that_is_in_a_callback)
{
    receive_during(call_back);
}

CASE(the_watch_goes_on_with_a_window_and_after_it)
{
    MPI_Win win;
    MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, WORLD, &win);
    EXPECT_EQUAL(progress_threads(), 1);
    MPI_Win_free(&win);
    receive_during(sleep_outside);
}

CASE(a_signal_that_the_program_blocks_does_not_go_to_the_thread)
{
    sigset_t signals;
    int taken = 0;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    kill(getpid(), SIGUSR1);
    receive_during(sleep_outside);
    EXPECT(sigwait(&signals, &taken) == 0 && taken == SIGUSR1);
}

/* Rank 0 keeps rank 1's thread busy. A child that hangs is ended by its alarm. */
CASE(a_forked_child_can_ask_about_mpi_and_exit)
{
    MPI_Win win;
    word = 0;
    MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, WORLD, &win);
    for (int turn = 0; rank == 1 && turn < 30; turn++) {
        int status = 0;
        const pid_t child = fork();
        if (child == 0) {
            alarm(PATIENCE_IN_MILLISECONDS / 1000);
            MPI_Finalized(&status);
            IS_SANITIZED ? _exit(status) : exit(status); /* a sanitizer would wait for the lost threads */
        }
        EXPECT(waitpid(child, &status, 0) == child && status == 0);
    }
    MPI_Request request;
    MPI_Ibarrier(WORLD, &request);
    for (int is_done = 0; !is_done; MPI_Test(&request, &is_done, MPI_STATUS_IGNORE)) {
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
        MPI_Win_unlock(1, win);
    }
    MPI_Win_free(&win);
}

static MPI_Session open_session(void)
{
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    return session;
}

static void expect_threads_at_exit(int count)
{
    for (int waited = 0; progress_threads() != count; waited++) { /* /proc lists a joined thread briefly */
        if (waited == PATIENCE_IN_MILLISECONDS) {
            fprintf(stderr, "not ok: expected %d threads\n", count);
            _exit(1);
        }
        usleep(1000);
    }
}

static void reopen_after_finalize(void)
{
    expect_threads_at_exit(0);
    MPI_Session session = open_session();
    expect_threads_at_exit(1);
    MPI_Session_finalize(&session);
    expect_threads_at_exit(1);
}

/* This handler is registered after the library's, so it runs first. */
CASE(the_thread_ends_with_finalize_but_not_with_a_session)
{
    atexit(reopen_after_finalize);
}
