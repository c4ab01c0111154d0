// Windows as objects, and what is refused.
// ranks: 3
#include "harness.h"

#include <stdint.h>

static MPI_Win window_on(void* memory, MPI_Aint bytes)
{
    MPI_Win win;
    MPI_Win_create(memory, bytes, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    return win;
}

static void* attribute_of(MPI_Win win, int keyval)
{
    void* value = NULL;
    int found;
    MPI_Win_get_attr(win, keyval, &value, &found);
    EXPECT(found);
    return value;
}

CASE(a_window_describes_itself)
{
    int memory[4];
    MPI_Win win;
    MPI_Win_create_c(memory, sizeof memory, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    EXPECT(attribute_of(win, MPI_WIN_BASE) == memory);
    EXPECT_EQUAL(*(MPI_Aint*)attribute_of(win, MPI_WIN_SIZE), 16);
    EXPECT_EQUAL(*(int*)attribute_of(win, MPI_WIN_DISP_UNIT), 4);
    EXPECT_EQUAL(*(int*)attribute_of(win, MPI_WIN_CREATE_FLAVOR), MPI_WIN_FLAVOR_CREATE);
    EXPECT_EQUAL(*(int*)attribute_of(win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
#ifndef MPI_ABI_VERSION
    EXPECT(MPI_Win_f2c(MPI_Win_c2f(win)) == win);
#endif

    char text[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Win_set_name(win, "halo  ");
    MPI_Win_get_name(win, text, &length);
    EXPECT_TEXT(text, "halo");

    MPI_Group group;
    int members;
    MPI_Win_get_group(win, &group);
    MPI_Group_size(group, &members);
    EXPECT_EQUAL(members, size);
    MPI_Group_free(&group);

    MPI_Info info;
    int found;
    MPI_Info_create(&info);
    MPI_Info_set(info, "accumulate_ordering", "none");
    MPI_Win_set_info(win, info);
    MPI_Info_free(&info);
    MPI_Win_get_info(win, &info);
    length = sizeof text;
    MPI_Info_get_string(info, "accumulate_ordering", &length, text, &found);
    EXPECT_TEXT(text, "none");
    MPI_Info_free(&info);

    MPI_Win_free(&win);
    EXPECT(win == MPI_WIN_NULL);
}

static int count_deletion(MPI_Win win, int keyval, void* value, void* state)
{
    (void)win, (void)keyval, (void)state;
    ++*(int*)value;
    return MPI_SUCCESS;
}

CASE(attributes_are_deleted_on_request_and_with_the_window)
{
    int deletions = 0;
    int keyval;
    MPI_Win win = window_on(NULL, 0);
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &keyval, NULL);
    MPI_Win_set_attr(win, keyval, &deletions);
    EXPECT(attribute_of(win, keyval) == &deletions);
    MPI_Win_delete_attr(win, keyval);
    EXPECT_EQUAL(deletions, 1);
    MPI_Win_set_attr(win, keyval, &deletions);
    MPI_Win_free_keyval(&keyval);
    MPI_Win_free(&win);
    EXPECT_EQUAL(deletions, 2);
}

static int handled_class;

static void remember_class(MPI_Win* win, int* code, ...)
{
    (void)win;
    MPI_Error_class(*code, &handled_class);
}

CASE(errors_go_to_the_windows_own_handler)
{
    MPI_Win win = window_on(NULL, 0);
    MPI_Errhandler handler;
    MPI_Errhandler found;
    MPI_Win_create_errhandler(remember_class, &handler);
    MPI_Win_set_errhandler(win, handler);
    MPI_Win_get_errhandler(win, &found);
    EXPECT(found == handler);
    MPI_Win_call_errhandler(win, MPI_ERR_DISP);
    EXPECT_EQUAL(handled_class, MPI_ERR_DISP);
    MPI_Win_unlock(0, win);
    EXPECT_EQUAL(handled_class, MPI_ERR_RMA_SYNC);
    MPI_Errhandler_free(&found);
    MPI_Errhandler_free(&handler);
    MPI_Win_free(&win);
}

CASE(the_parts_of_a_shared_window_follow_one_another)
{
    MPI_Comm node;
    int place;
    int sharers;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &place);
    MPI_Comm_size(node, &sharers);
    char* own;
    char* first;
    MPI_Aint bytes;
    int unit;
    MPI_Win win;
    MPI_Win_allocate_shared(place, 1, MPI_INFO_NULL, node, &own, &win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &first);
    EXPECT_EQUAL(bytes, sharers > 1);
    EXPECT(sharers == 1 || own - first == place * (place - 1) / 2);

    MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    memset(own, place, place);
    MPI_Win_sync(win);
    MPI_Barrier(node);
    MPI_Win_sync(win);
    for (int owner = 1; owner < sharers; owner++) {
        EXPECT_EQUAL(first[owner * (owner - 1) / 2], owner);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    MPI_Comm_free(&node);
}

CASE(allocated_memory_is_aligned_as_asked)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    void* own;
    void* found;
    MPI_Aint bytes;
    MPI_Aint unit;
    MPI_Win win;
    MPI_Win_allocate_c(3, 1, info, MPI_COMM_WORLD, &own, &win);
    EXPECT_EQUAL((uintptr_t)own % 65536, 0);
    MPI_Win_free(&win);
    MPI_Win_allocate_shared_c(3, 5, info, MPI_COMM_SELF, &own, &win);
    MPI_Win_shared_query_c(win, 0, &bytes, &unit, &found);
    EXPECT(found == own && bytes == 3 && unit == 5 && (uintptr_t)own % 65536 == 0);
    MPI_Win_free(&win);

    MPI_Comm node;
    int place;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &place);
    MPI_Win_allocate_shared(place == 0 ? 0 : 3, 1, info, node, &own, &win);
    if (place > 0) {
        MPI_Win_shared_query_c(win, 1, &bytes, &unit, &found);
        EXPECT_EQUAL((char*)own - (char*)found, 3 * (place - 1));
        EXPECT(place > 1 || (uintptr_t)own % 65536 == 0);
    }
    MPI_Win_free(&win);
    MPI_Comm_free(&node);
    MPI_Info_free(&info);
}

CASE(memory_that_one_rank_cannot_get_fails_on_all)
{
    void* own;
    MPI_Win win;
    const MPI_Aint bytes = rank == 1 ? (MPI_Aint)1 << 62 : 8;
    EXPECT_ERROR(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win), MPI_ERR_NO_MEM,
                 "the window's memory");
}

CASE(an_access_outside_the_window_is_refused_and_changes_nothing)
{
    int memory[6] = {0};
    const int ones[2] = {1, 1};
    const int next = (rank + 1) % size;
    MPI_Datatype backwards;
    MPI_Type_vector(2, 1, -1, MPI_INT, &backwards);
    MPI_Type_commit(&backwards);
    MPI_Win win = window_on(memory + 1, 4 * sizeof(int));
    MPI_Win_fence(0, win);
    EXPECT_ERROR(MPI_Put(ones, 2, MPI_INT, next, 3, 2, MPI_INT, win), MPI_ERR_RMA_RANGE, "bytes 12 to 19");
    EXPECT_ERROR(MPI_Put(ones, 1, MPI_INT, next, -1, 1, MPI_INT, win), MPI_ERR_RMA_RANGE, "bytes -4 to -1");
    EXPECT_ERROR(MPI_Put(ones, 2, MPI_INT, next, 0, 1, backwards, win), MPI_ERR_RMA_RANGE, "bytes -4 to 3");
    EXPECT_ERROR(MPI_Put(ones, 1, MPI_INT, next, INT64_MAX / 2, 1, MPI_INT, win), MPI_ERR_RMA_RANGE,
                 "any window");
    EXPECT_ERROR(MPI_Put(ones, 2, MPI_INT, next, 0, 1, MPI_INT, win), MPI_ERR_TRUNCATE, "room for 4");
    EXPECT_ERROR(MPI_Put(ones, 1, MPI_INT, size, 0, 1, MPI_INT, win), MPI_ERR_RANK, "target_rank");
    EXPECT_ERROR(MPI_Accumulate(ones, 1, MPI_INT, next, 0, 1, MPI_FLOAT, MPI_SUM, win), MPI_ERR_TYPE, "same");
    MPI_Win_fence(0, win);
    for (int index = 0; index < LENGTH(memory); index++) {
        EXPECT_EQUAL(memory[index], 0);
    }
    MPI_Win_free(&win);
    MPI_Type_free(&backwards);
}

CASE(an_access_outside_attached_memory_fails_when_it_is_completed)
{
    enum { large = 20000 };
    static int memory[large + 1];
    static int other[large + 1];
    const int next = (rank + 1) % size;
    MPI_Aint own;
    MPI_Aint theirs;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_attach(win, memory, large * sizeof(int));
    EXPECT_ERROR(MPI_Win_attach(win, memory + 5, 4), MPI_ERR_RMA_ATTACH, "overlap");
    MPI_Get_address(memory + 1, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, (rank + size - 1) % size, 0, &theirs, 1, MPI_AINT, next, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);

    memset(other, 1, sizeof other);
    MPI_Win_lock_all(0, win);
    for (int count = 1; count <= large; count += large - 1) {
        const MPI_Aint start = theirs + (large - count) * (MPI_Aint)sizeof(int);
        MPI_Put(other, count, MPI_INT, next, start, count, MPI_INT, win);
        EXPECT_ERROR(MPI_Win_flush(next, win), MPI_ERR_RMA_RANGE, "attached");
        MPI_Get(other, count, MPI_INT, next, start, count, MPI_INT, win);
        EXPECT_ERROR(MPI_Win_flush(next, win), MPI_ERR_RMA_RANGE, "attached");
    }
    EXPECT_EQUAL(MPI_Win_unlock_all(win), MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT(memory[1] == 0 && memory[large] == 0);
    MPI_Win_detach(win, memory);
    EXPECT_ERROR(MPI_Win_detach(win, memory), MPI_ERR_RMA_ATTACH, "no attached memory");
    MPI_Win_free(&win);
}

CASE(a_call_in_the_wrong_epoch_is_refused)
{
    int memory = 0;
    int value = 1;
    MPI_Win win = window_on(&memory, sizeof memory);
    EXPECT_ERROR(MPI_Put(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, win), MPI_ERR_RMA_SYNC, "no access epoch");
    EXPECT_ERROR(MPI_Win_flush(0, win), MPI_ERR_RMA_SYNC, "not locked");
    EXPECT_ERROR(MPI_Win_complete(win), MPI_ERR_RMA_SYNC, "MPI_Win_start");
    EXPECT_ERROR(MPI_Win_wait(win), MPI_ERR_RMA_SYNC, "MPI_Win_post");
    EXPECT_ERROR(MPI_Win_attach(win, &value, 4), MPI_ERR_RMA_FLAVOR, "dynamic");

    MPI_Win_fence(0, win);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    EXPECT_ERROR(MPI_Get(&value, 1, MPI_INT, 1, 0, 1, MPI_INT, win), MPI_ERR_RMA_SYNC,
                 "rank 1 is not locked");
    EXPECT_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win), MPI_ERR_RMA_SYNC, "already");
    EXPECT_ERROR(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC, "MPI_Win_unlock");
    EXPECT_ERROR(MPI_Win_free(&win), MPI_ERR_RMA_SYNC, "MPI_Win_unlock");
    MPI_Win_unlock(0, win);
    EXPECT_ERROR(MPI_Put(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, win), MPI_ERR_RMA_SYNC, "no access epoch");

    MPI_Win_post(MPI_GROUP_EMPTY, 0, win);
    EXPECT_ERROR(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC, "MPI_Win_wait");
    EXPECT_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win), MPI_ERR_RMA_SYNC, "MPI_Win_wait");
    MPI_Win_wait(win);

    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    EXPECT_ERROR(MPI_Put(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, win), MPI_ERR_RMA_SYNC, "no access epoch");
    EXPECT_EQUAL(MPI_Win_free(&win), MPI_SUCCESS);
}
