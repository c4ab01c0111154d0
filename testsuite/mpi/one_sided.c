// One-sided accesses, in every flavour of window and kind of epoch.
// ranks: 1 4
// network ranks: 3
// transports: shm network rma
#include "harness.h"

#include <sched.h>
#include <time.h>

enum { cells = 20000 };
enum flavour { created, allocated, dynamic, flavours };

/* `cells` ints on each rank, all zero. Displacements are in bytes. */
struct window {
    MPI_Win win;
    enum flavour flavour;
    int* own;
    MPI_Aint* starts;
};

static struct window open_window(enum flavour flavour)
{
    struct window window = {MPI_WIN_NULL, flavour, NULL, calloc(size, sizeof(MPI_Aint))};
    const MPI_Aint bytes = cells * sizeof(int);
    if (flavour == allocated) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window.own, &window.win);
    } else if (flavour == created) {
        window.own = malloc(bytes);
        MPI_Win_create(window.own, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window.win);
    } else {
        window.own = malloc(bytes);
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window.win);
        MPI_Win_attach(window.win, window.own, bytes / 2);
        MPI_Win_attach(window.win, window.own + cells / 2, bytes / 2);
        MPI_Get_address(window.own, &window.starts[rank]);
    }
    memset(window.own, 0, bytes);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_AINT, window.starts, 1, MPI_AINT, MPI_COMM_WORLD);
    return window;
}

static void for_each_flavour(void (*check)(const struct window*))
{
    for (enum flavour flavour = 0; flavour < flavours; flavour++) {
        struct window window = open_window(flavour);
        check(&window);
        MPI_Win_free(&window.win);
        free(flavour != allocated ? window.own : NULL);
        free(window.starts);
    }
}

static MPI_Aint cell(const struct window* window, int owner, int index)
{
    return window->starts[owner] + index * (MPI_Aint)sizeof(int);
}

static int next_rank(void)
{
    return (rank + 1) % size;
}

/* `count` ints in ascending places, which it lists. */
static MPI_Datatype random_layout(unsigned* seed, int count, int* places)
{
    const int kind = rand_r(seed) % 3;
    for (int index = 0, place = rand_r(seed) % 5; index < count; index++) {
        places[index] = place;
        place += kind == 0 ? 1 : kind == 1 ? 1 + index % 2 : 1 + (rand_r(seed) % 3 == 0);
    }
    MPI_Datatype type;
    MPI_Type_create_indexed_block(count, 1, places, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

/* Each rank alone accesses the next one's cells, and keeps its own model of them. */
static void check_against_a_model(const struct window* window)
{
    static int model[cells];
    static int given[cells];
    static int got[cells];
    static int here[cells];
    static int there[cells];
    const int target = next_rank();
    const MPI_Aint start = cell(window, target, 0);
    MPI_Win win = window->win;
    unsigned seed = 7 * rank + window->flavour;
    memset(model, 0, sizeof model);

    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
    for (int round = 0; round < 48; round++) {
        const int count = 1 + rand_r(&seed) % (rand_r(&seed) % 2 == 0 ? 9 : cells / 2 - 5);
        MPI_Datatype ours = random_layout(&seed, count, here);
        MPI_Datatype theirs = random_layout(&seed, count, there);
        for (int index = 0; index < count; index++) {
            given[here[index]] = rand_r(&seed) % 1000;
        }

        MPI_Request request = MPI_REQUEST_NULL;
        const int form = round % 16;
        switch (form) {
        case 0:
            MPI_Put(given, 1, ours, target, start, 1, theirs, win);
            break;
        case 1:
            MPI_Get(got, 1, ours, target, start, 1, theirs, win);
            break;
        case 2:
            MPI_Accumulate(given, 1, ours, target, start, 1, theirs, MPI_SUM, win);
            break;
        case 3:
            MPI_Get_accumulate(given, 1, ours, got, 1, ours, target, start, 1, theirs, MPI_SUM, win);
            break;
        case 4:
            MPI_Put_c(given, 1, ours, target, start, 1, theirs, win);
            break;
        case 5:
            MPI_Get_c(got, 1, ours, target, start, 1, theirs, win);
            break;
        case 6:
            MPI_Accumulate_c(given, 1, ours, target, start, 1, theirs, MPI_SUM, win);
            break;
        case 7:
            MPI_Get_accumulate_c(given, 1, ours, got, 1, ours, target, start, 1, theirs, MPI_SUM, win);
            break;
        case 8:
            MPI_Rput(given, 1, ours, target, start, 1, theirs, win, &request);
            break;
        case 9:
            MPI_Rget(got, 1, ours, target, start, 1, theirs, win, &request);
            break;
        case 10:
            MPI_Raccumulate(given, 1, ours, target, start, 1, theirs, MPI_SUM, win, &request);
            break;
        case 11:
            MPI_Rget_accumulate(given, 1, ours, got, 1, ours, target, start, 1, theirs, MPI_SUM, win,
                                &request);
            break;
        case 12:
            MPI_Rput_c(given, 1, ours, target, start, 1, theirs, win, &request);
            break;
        case 13:
            MPI_Rget_c(got, 1, ours, target, start, 1, theirs, win, &request);
            break;
        case 14:
            MPI_Raccumulate_c(given, 1, ours, target, start, 1, theirs, MPI_SUM, win, &request);
            break;
        default:
            MPI_Rget_accumulate_c(given, 1, ours, got, 1, ours, target, start, 1, theirs, MPI_SUM, win,
                                  &request);
        }
        MPI_Type_free(&ours);
        MPI_Type_free(&theirs);
        if (form >= 8) {
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else if (form >= 4) {
            MPI_Win_flush_local_all(win);
        } else {
            MPI_Win_flush_local(target, win);
        }

        for (int index = 0; index < count; index++) {
            int* value = &model[there[index]];
            EXPECT(form % 2 == 0 || got[here[index]] == *value);
            *value = form % 4 == 0 ? given[here[index]] : *value + (form % 4 >= 2 ? given[here[index]] : 0);
        }
        memset(given, 0xff, sizeof given);
        MPI_Win_flush_all(win);
    }
    MPI_Get(got, cells, MPI_INT, target, start, cells, MPI_INT, win);
    MPI_Win_unlock(target, win);
    EXPECT(memcmp(got, model, sizeof model) == 0);
}

CASE(random_accesses_with_datatypes_on_both_sides_agree_with_a_model)
{
    for_each_flavour(check_against_a_model);
}

static void check_active_epochs(const struct window* window)
{
    const int previous = (rank + size - 1) % size;
    const int target = next_rank();
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window->win);
    MPI_Put(&rank, 1, MPI_INT, target, cell(window, target, 0), 1, MPI_INT, window->win);
    MPI_Put(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, window->win);
    MPI_Win_fence(0, window->win);
    EXPECT_EQUAL(window->own[0], previous);

    MPI_Group world;
    MPI_Group origins;
    MPI_Group targets;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &previous, &origins);
    MPI_Group_incl(world, 1, &target, &targets);
    for (int round = 1; round <= 20; round++) {
        window->own[1] = 100 * round;
        MPI_Win_post(origins, 0, window->win);
        MPI_Win_start(targets, 0, window->win);
        MPI_Accumulate(&round, 1, MPI_INT, target, cell(window, target, 1), 1, MPI_INT, MPI_SUM, window->win);
        MPI_Win_complete(window->win);
        for (int is_over = 0; round % 2 == 0 && !is_over;) {
            MPI_Win_test(window->win, &is_over);
        }
        if (round % 2 != 0) {
            MPI_Win_wait(window->win);
        }
        EXPECT_EQUAL(window->own[1], 101 * round);
    }
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);
    MPI_Group_free(&world);
}

CASE(an_active_epoch_delivers_its_accesses_and_none_of_the_next)
{
    for_each_flavour(check_active_epochs);
}

static void check_pairs(const struct window* window)
{
    enum { count = 1500 };
    static struct pair {
        double value;
        int index;
    } pairs[count];
    for (int index = 0; index < count; index++) {
        pairs[index] = (struct pair){1 + (index % size == rank), rank};
    }
    MPI_Win_fence(0, window->win);
    MPI_Accumulate(pairs, count, MPI_DOUBLE_INT, 0, cell(window, 0, 0), count, MPI_DOUBLE_INT, MPI_MAXLOC,
                   window->win);
    MPI_Win_fence(0, window->win);
    memcpy(pairs, window->own, sizeof pairs);
    for (int index = 0; index < count && rank == 0; index++) {
        EXPECT(pairs[index].value == 2 && pairs[index].index == index % size);
    }
}

CASE(pairs_with_gaps_are_accumulated_whole)
{
    for_each_flavour(check_pairs);
}

static void check_short_origin(const struct window* window)
{
    enum { given = 4000, fetched = 9000 };
    static int ones[given];
    static int old[fetched];
    for (int index = 0; index < fetched; index++) {
        ones[index % given] = 1;
        window->own[index] = index;
    }
    MPI_Win_fence(0, window->win);
    MPI_Get_accumulate(ones, given, MPI_INT, old, fetched, MPI_INT, next_rank(), cell(window, next_rank(), 0),
                       fetched, MPI_INT, MPI_SUM, window->win);
    MPI_Win_fence(0, window->win);
    for (int index = 0; index < fetched; index++) {
        EXPECT(old[index] == index && window->own[index] == index + (index < given));
    }
}

CASE(an_origin_shorter_than_its_target_updates_the_start_and_fetches_all)
{
    for_each_flavour(check_short_origin);
}

enum { turns = 30 };

static void check_counter(const struct window* window)
{
    const int ones[3] = {1, 1, 1};
    long long sum = 0;
    MPI_Win_lock_all(0, window->win);
    for (int turn = 0, last = -1; turn < turns; turn++) {
        int ticket;
        MPI_Fetch_and_op(ones, &ticket, MPI_INT, 0, cell(window, 0, 0), MPI_SUM, window->win);
        MPI_Accumulate(ones, 3, MPI_INT, 0, cell(window, 0, 1), 3, MPI_INT, MPI_SUM, window->win);
        MPI_Win_flush(0, window->win);
        EXPECT(ticket > last);
        sum += last = ticket;
    }
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG_LONG, MPI_SUM, MPI_COMM_WORLD);
    const long long tickets = (long long)size * turns;
    EXPECT_EQUAL(sum, tickets * (tickets - 1) / 2);

    int total;
    MPI_Fetch_and_op(NULL, &total, MPI_INT, 0, cell(window, 0, 3), MPI_NO_OP, window->win);
    MPI_Win_unlock_all(window->win);
    EXPECT_EQUAL(total, tickets);
}

CASE(a_contended_counter_gives_each_number_once)
{
    for_each_flavour(check_counter);
}

/* Not atomic, so it counts right only under a lock. */
static void increment(const struct window* window)
{
    int value;
    MPI_Get(&value, 1, MPI_INT, 0, cell(window, 0, 1), 1, MPI_INT, window->win);
    MPI_Win_flush(0, window->win);
    sched_yield();
    value++;
    MPI_Put(&value, 1, MPI_INT, 0, cell(window, 0, 1), 1, MPI_INT, window->win);
    MPI_Win_flush(0, window->win);
}

static void swap_when(const struct window* window, int expected, int value)
{
    for (int found = -1; found != expected;) {
        MPI_Compare_and_swap(&value, &expected, &found, MPI_INT, 0, cell(window, 0, 0), window->win);
        MPI_Win_flush(0, window->win);
    }
}

static void check_exclusion(const struct window* window)
{
    MPI_Win_lock_all(0, window->win);
    for (int turn = 0; turn < turns; turn++) {
        swap_when(window, 0, rank + 1);
        increment(window);
        swap_when(window, rank + 1, 0);
    }
    MPI_Win_unlock_all(window->win);
    for (int turn = 0; turn < turns; turn++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->win);
        increment(window);
        MPI_Win_unlock(0, window->win);
    }

    // Polling under the lock must leave the others their turns.
    for (int total = 0; rank == 0 && total != 2 * size * turns;) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
        total = window->own[1];
        MPI_Win_unlock(0, window->win);
    }
}

CASE(a_lock_from_compare_and_swap_excludes_and_so_does_the_windows_own)
{
    for_each_flavour(check_exclusion);
}

static void check_busy_target(const struct window* window)
{
    const int one = 1;
    if (rank != 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->win);
        MPI_Accumulate(&one, 1, MPI_INT, 0, cell(window, 0, 0), 1, MPI_INT, MPI_SUM, window->win);
        MPI_Win_unlock(0, window->win);
        return;
    }
    for (const time_t began = time(NULL); __atomic_load_n(window->own, __ATOMIC_ACQUIRE) != size - 1;) {
        EXPECT(time(NULL) - began < 60);
        sched_yield();
    }
}

CASE(passive_accesses_finish_while_the_target_makes_no_call)
{
    for_each_flavour(check_busy_target);
}
