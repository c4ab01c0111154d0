// Which puts and gets the provider's own RMA carries, and that they carry the right bytes.
// transports: rma
#include "harness.h"

enum { length = 300000 };

static unsigned char exposed[length];
static unsigned char own[length];

/* Counts from its first call on. */
static unsigned long long accesses(void)
{
    static MPI_T_pvar_session session;
    static MPI_T_pvar_handle handle;
    static int index = -1;
    if (index < 0) {
        int provided;
        int count;
        MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
        MPI_T_pvar_session_create(&session);
        MPI_T_pvar_get_index("network_accesses", MPI_T_PVAR_CLASS_COUNTER, &index);
        MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
        MPI_T_pvar_start(session, handle);
    }
    unsigned long long value = 0;
    EXPECT_EQUAL(MPI_T_pvar_read(session, handle, &value), MPI_SUCCESS);
    return value;
}

/* The first access gets the pass. */
static MPI_Win open_window(void)
{
    MPI_Win win;
    MPI_Win_create(exposed, length, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Get(own, 1, MPI_BYTE, 1 - rank, 0, 1, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    return win;
}

static unsigned char pattern(int origin, int count, int index)
{
    return (unsigned char)(1 + (origin + count + index) % 251);
}

CASE(runs_of_any_length_are_the_providers_and_touch_nothing_else)
{
    static const int counts[] = {1, 8, 4097, 16384, 16385, length - 7};
    enum { offset = 3 };
    MPI_Win win = open_window();
    for (int turn = 0; turn < LENGTH(counts); turn++) {
        const int count = counts[turn];
        const unsigned long long before = accesses();
        memset(exposed, 0, length);
        for (int index = 0; index < count; index++) {
            own[index] = pattern(rank, count, index);
        }
        MPI_Win_fence(0, win);
        MPI_Put(own, count, MPI_BYTE, 1 - rank, offset, count, MPI_BYTE, win);
        MPI_Win_fence(0, win);
        memset(own, 0, length);
        MPI_Get(own, count, MPI_BYTE, 1 - rank, offset, count, MPI_BYTE, win);
        MPI_Win_fence(0, win);
        for (int index = 0; index < length; index++) {
            const int is_written = index >= offset && index < offset + count;
            EXPECT_EQUAL(exposed[index], is_written ? pattern(1 - rank, count, index - offset) : 0);
            EXPECT_EQUAL(own[index], index < count ? pattern(rank, count, index) : 0);
        }
        EXPECT_EQUAL(accesses() - before, 2);
    }
    MPI_Win_free(&win);
}

CASE(more_puts_than_its_queue_holds_are_all_the_providers)
{
    enum { put_count = 5000 };
    MPI_Win win = open_window();
    const unsigned long long before = accesses();
    for (int index = 0; index < put_count; index++) {
        own[index] = pattern(rank, put_count, index);
        MPI_Put(&own[index], 1, MPI_BYTE, 1 - rank, index, 1, MPI_BYTE, win);
    }
    MPI_Win_fence(0, win);
    for (int index = 0; index < put_count; index++) {
        EXPECT_EQUAL(exposed[index], pattern(1 - rank, put_count, index));
    }
    EXPECT_EQUAL(accesses() - before, put_count);
    MPI_Win_free(&win);
}

CASE(accumulates_and_scattered_puts_stay_messages)
{
    MPI_Datatype scattered;
    MPI_Type_vector(2, 1, 2, MPI_BYTE, &scattered);
    MPI_Type_commit(&scattered);
    MPI_Win win = open_window();
    const unsigned long long before = accesses();
    own[0] = own[1] = 9;
    MPI_Put(own, 2, MPI_BYTE, 1 - rank, 0, 1, scattered, win);
    MPI_Accumulate(own, 1, MPI_BYTE, 1 - rank, 1, 1, MPI_BYTE, MPI_REPLACE, win);
    MPI_Win_fence(0, win);
    EXPECT(exposed[0] == 9 && exposed[1] == 9 && exposed[2] == 9);
    EXPECT_EQUAL(accesses(), before);
    MPI_Win_free(&win);
    MPI_Type_free(&scattered);
}
