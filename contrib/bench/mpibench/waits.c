/* Cases in which a rank has to wait, or computes while another needs it. Each prints its own figures. */
#include "bench.h"

#include <stdio.h>
#include <time.h>

enum { MAX_TRIALS = 101 };

static void compute(double seconds)
{
    for (const double until = now() + seconds; now() < until;) {
    }
}

/* A fraction that differs with each trial, so that no trial keeps step with a timer. */
static double scattered(int trial)
{
    return trial * 618 % 1000 / 1000.0;
}

static int ascending(const void* one, const void* another)
{
    const double left = *(const double*)one;
    const double right = *(const double*)another;
    return (left > right) - (left < right);
}

/* Prints rank 0's median, and with enough trials its 90th percentile. */
static void report_times(const char* name, double* seconds, int trials)
{
    qsort(seconds, (size_t)trials, sizeof *seconds, ascending);
    if (rank == 0) {
        printf("%s %.1f us\n", name, 1e6 * seconds[trials / 2]);
        if (trials >= 10) {
            printf("%s_p90 %.1f us\n", name, 1e6 * seconds[trials * 9 / 10]);
        }
    }
}

static double cpu_seconds(void)
{
    struct timespec t;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &t);
    return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

/* Prints the largest share of a core that any rank has used since these two readings. */
static void report_share(const char* name, double began, double cpu_before)
{
    double share = 100 * (cpu_seconds() - cpu_before) / (now() - began);
    MPI_Allreduce(MPI_IN_PLACE, &share, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    if (rank == 0) {
        printf("%s %.4f %%\n", name, share);
    }
}

/* The window is over the program's own memory, which no library can reach through shared memory. */
static MPI_Win expose(word* cell)
{
    MPI_Win win;
    MPI_Win_create(cell, sizeof *cell, sizeof *cell, MPI_INFO_NULL, WORLD, &win);
    return win;
}

static void receive_blocking(word* value)
{
    MPI_Recv(value, 1, MPI_INT64_T, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

static void receive_testing(word* value)
{
    MPI_Request request;
    MPI_Irecv(value, 1, MPI_INT64_T, 0, 0, WORLD, &request);
    for (int done = 0; !done;) {
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
}

static int trials_of(double wait)
{
    const double fitting = 1 / wait;
    return fitting < 3 ? 3 : fitting > MAX_TRIALS ? MAX_TRIALS : (int)fitting;
}

/* Rank 1 waits for a message, and answers with the time at which it saw it. The figure is the time from the
 * send until then. Between machines, whose clocks differ, it is the whole round trip. */
static void time_wakes(const char* name, double wait, void (*receive)(word*))
{
    double seconds[MAX_TRIALS] = {0};
    const int trials = trials_of(wait);
    for (int trial = 0; trial < trials; trial++) {
        double seen = 0;
        serial++;
        MPI_Barrier(WORLD);
        if (rank == 0) {
            compute(wait * (1 - scattered(trial) / 10));
            const double began = now();
            MPI_Send(&serial, 1, MPI_INT64_T, 1, 0, WORLD);
            MPI_Recv(&seen, 1, MPI_DOUBLE, 1, 0, WORLD, MPI_STATUS_IGNORE);
            const double answered = now();
            seconds[trial] = (began < seen && seen < answered ? seen : answered) - began;
        } else if (rank == 1) {
            word value = 0;
            receive(&value);
            seen = now();
            MPI_Send(&seen, 1, MPI_DOUBLE, 0, 0, WORLD);
            CHECK(value == serial);
        }
    }
    report_times(name, seconds, trials);
}

static void wake(const char* name, double wait)
{
    time_wakes(name, wait, receive_blocking);
}

static void wake_testing(const char* name, double wait)
{
    time_wakes(name, wait, receive_testing);
}

static void wake_with_window(const char* name, double wait)
{
    word cell = 0;
    MPI_Win win = expose(&cell);
    wake(name, wait);
    MPI_Win_free(&win);
}

/* Rank 0 comes late, and then every rank broadcasts in turn. The others' delays add up. */
static void skewed_broadcasts(const char* name, double wait)
{
    double seconds[MAX_TRIALS];
    const int trials = trials_of(wait);
    for (int trial = 0; trial < trials; trial++) {
        MPI_Barrier(WORLD);
        compute(rank == 0 ? wait * (1 - scattered(trial) / 10) : 0);
        const double began = now();
        for (int root = 0; root < size; root++) {
            serial++;
            word value = rank == root ? serial : 0;
            MPI_Bcast(&value, 1, MPI_INT64_T, root, WORLD);
            CHECK(value == serial);
        }
        seconds[trial] = now() - began;
    }
    report_times(name, seconds, trials);
}

static void sleep_for(double seconds)
{
    const time_t whole = (time_t)seconds;
    nanosleep(&(struct timespec){whole, (long)(1e9 * (seconds - (double)whole))}, NULL);
}

/* The others wait in a barrier while rank 0 sleeps. */
static void waiting_cpu(const char* name, double wait)
{
    const double began = start();
    const double cpu_before = cpu_seconds();
    sleep_for(rank == 0 ? wait : 0);
    MPI_Barrier(WORLD);
    report_share(name, began, cpu_before);
}

/* All ranks sleep with a window open, so only the library's own threads run. */
static void window_cpu(const char* name, double wait)
{
    word cell = 0;
    MPI_Win win = expose(&cell);
    const double began = start();
    const double cpu_before = cpu_seconds();
    sleep_for(wait);
    report_share(name, began, cpu_before);
    MPI_Win_free(&win);
}

/* Rank 1 computes, with no MPI call. At some time in the first half of that, rank 0 locks its window, adds
 * to it and unlocks it. A library with no asynchronous progress answers only when rank 1 has finished. */
static void passive_target(const char* name, double work)
{
    const word one = 1;
    word cell = 0;
    MPI_Win win = expose(&cell);
    double seconds[MAX_TRIALS] = {0};
    const int trials = trials_of(work);
    for (int trial = 0; trial < trials; trial++) {
        MPI_Barrier(WORLD);
        if (rank == 0) {
            word old = -1;
            compute(work * scattered(trial) / 2);
            const double began = now();
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, win);
            MPI_Fetch_and_op(&one, &old, MPI_INT64_T, 1, 0, MPI_SUM, win);
            MPI_Win_unlock(1, win);
            seconds[trial] = now() - began;
            CHECK(old == trial);
        } else if (rank == 1) {
            compute(work);
        }
    }
    MPI_Win_free(&win);
    CHECK(rank != 1 || cell == trials);
    report_times(name, seconds, trials);
}

/* A positive time such as 100us, 20ms or 1s, in seconds; or else 0. */
static double parse_time(const char* text)
{
    char* unit = NULL;
    const double number = (double)strtol(text, &unit, 10);
    const double factor = !strcmp(unit, "s")    ? 1
                          : !strcmp(unit, "ms") ? 1e-3
                          : !strcmp(unit, "us") ? 1e-6
                                                : 0;
    return number > 0 ? number * factor : 0;
}

int run_wait_case(const char* name)
{
    static const struct {
        const char* prefix;
        void (*run)(const char* name, double seconds);
    } cases[] = {
        {"wake_", wake},
        {"wake_test_", wake_testing},
        {"wake_win_", wake_with_window},
        {"skew_", skewed_broadcasts},
        {"wait_cpu_", waiting_cpu},
        {"win_cpu_", window_cpu},
        {"passive_", passive_target},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const size_t length = strlen(cases[i].prefix);
        const double seconds = strncmp(name, cases[i].prefix, length) == 0 ? parse_time(name + length) : 0;
        if (seconds > 0) {
            cases[i].run(name, seconds);
            fflush(stdout);
            return 1;
        }
    }
    return 0;
}
