/* What MPICH 5, Intel MPI and Open MPI 5 all do, though the standard does not ask for it. */
// ranks: 2 10
// network ranks: 2
#include "files.h"

enum { MOST_RANKS = 10 };

CASE(waitall_sets_each_error_field)
{
    MPI_Request requests[3];
    MPI_Status statuses[3];
    int received;
    memset(statuses, 0x55, sizeof statuses);
    MPI_Irecv(&received, 1, MPI_INT, rank, 0, WORLD, &requests[0]);
    MPI_Isend(&rank, 1, MPI_INT, rank, 0, WORLD, &requests[1]);
    MPI_Ibarrier(WORLD, &requests[2]);
    MPI_Waitall(3, requests, statuses);
    for (int index = 0; index < 3; index++) {
        EXPECT_EQUAL(statuses[index].MPI_ERROR, MPI_SUCCESS);
    }
}

CASE(an_empty_partition_arrives_only_once_it_is_ready)
{
    int memory[2] = {0};
    int has_arrived;
    MPI_Request ends[2];
    MPI_Psend_init(&memory[0], 2, 0, MPI_INT, rank, 0, WORLD, MPI_INFO_NULL, &ends[0]);
    MPI_Precv_init(&memory[1], 2, 0, MPI_INT, rank, 0, WORLD, MPI_INFO_NULL, &ends[1]);
    MPI_Startall(2, ends);
    MPI_Parrived(ends[1], 0, &has_arrived);
    EXPECT(!has_arrived);
    MPI_Pready(0, ends[0]);
    while (!has_arrived) {
        MPI_Parrived(ends[1], 0, &has_arrived);
    }
    MPI_Parrived(ends[1], 1, &has_arrived);
    EXPECT(!has_arrived);
    MPI_Pready(1, ends[0]);
    MPI_Waitall(2, ends, MPI_STATUSES_IGNORE);
    MPI_Request_free(&ends[0]);
    MPI_Request_free(&ends[1]);
}

CASE(an_allgather_takes_data_that_is_shorter_than_its_blocks)
{
    int blocks[MOST_RANKS][2] = {{0}};
    int counts[MOST_RANKS];
    int starts[MOST_RANKS];
    const int negative = -rank;
    MPI_Allgather(&rank, 1, MPI_INT, blocks, 2, MPI_INT, WORLD);
    for (int other = 0; other < size; other++) {
        EXPECT_EQUAL(blocks[other][0], other);
        counts[other] = 2;
        starts[other] = 2 * other;
    }
    MPI_Allgatherv(&negative, 1, MPI_INT, blocks, counts, starts, MPI_INT, WORLD);
    for (int other = 0; other < size; other++) {
        EXPECT_EQUAL(blocks[other][0], -other);
        EXPECT_EQUAL(blocks[other][1], 0);
    }
}

CASE(the_roots_own_data_may_be_shorter_than_its_place)
{
    int blocks[MOST_RANKS][2] = {{-1, -1}};
    int own[3] = {rank + 1, rank + 1, -1};
    MPI_Gather(own, rank == 0 ? 1 : 2, MPI_INT, blocks, 2, MPI_INT, 0, WORLD);
    EXPECT(rank != 0 || (blocks[0][0] == 1 && blocks[0][1] == -1 && blocks[size - 1][1] == size));
    own[0] = 0;
    MPI_Scatter(blocks, 2, MPI_INT, own, rank == 0 ? 3 : 2, MPI_INT, 0, WORLD);
    EXPECT(own[0] == rank + 1 && own[2] == -1);
}

CASE(nothing_is_unpacked_from_an_empty_message)
{
    int value = 7;
    int position = 0;
    MPI_Unpack(&rank, 0, &position, &value, 1, MPI_INT, WORLD);
    EXPECT(value == 7 && position == 0);
}

CASE(the_external_representation_goes_by_any_name)
{
    MPI_Aint length;
    MPI_Pack_external_size("EXTERNAL32", 3, MPI_LONG, &length);
    EXPECT_EQUAL(length, 12);
}

CASE(periods_come_back_as_they_were_given)
{
    MPI_Comm ring;
    int period = -1;
    int other;
    MPI_Cart_create(WORLD, 1, &size, &period, 0, &ring);
    MPI_Cart_get(ring, 1, &other, &period, &other);
    EXPECT_EQUAL(period, -1);
    MPI_Comm_free(&ring);
}

CASE(the_null_rank_of_a_created_window_is_the_same_for_all)
{
    char memory[10 + MOST_RANKS];
    MPI_Win window;
    MPI_Aint length;
    int unit;
    void* base;
    MPI_Win_create(memory, 10 + rank, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_shared_query(window, MPI_PROC_NULL, &length, &unit, &base);
    EXPECT_EQUAL(length, rank == 0 ? 10 : 0);
    MPI_Win_free(&window);
}

CASE(bytes_accumulate_as_integers_and_no_items_under_any_operator)
{
    unsigned char cells[2] = {100, 0};
    const unsigned char one = 1;
    unsigned char old;
    MPI_Win window;
    MPI_Win_create(cells, 2, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Fetch_and_op(&one, &old, MPI_BYTE, 0, 0, MPI_SUM, window);
    MPI_Accumulate(&one, 1, MPI_BYTE, 0, 1, 1, MPI_BYTE, MPI_MAX, window);
    MPI_Accumulate(&one, 0, MPI_DOUBLE, 0, 0, 0, MPI_DOUBLE, MPI_BOR, window);
    MPI_Get_accumulate(&one, 0, MPI_BYTE, &old, 0, MPI_BYTE, 0, 0, 0, MPI_BYTE, MPI_SUM, window);
    MPI_Win_fence(0, window);
    EXPECT(old >= 100 && old < 100 + size);
    EXPECT(rank != 0 || (cells[0] == 100 + size && cells[1] == 1));
    MPI_Win_free(&window);
}

CASE(an_access_with_a_request_works_between_fences)
{
    int cells[2] = {rank, -1};
    int next = -1;
    MPI_Request requests[2];
    MPI_Win window;
    MPI_Win_create(cells, sizeof cells, sizeof(int), MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Rget(&next, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, window, &requests[0]);
    MPI_Rput(&rank, 1, MPI_INT, (rank + 1) % size, 1, 1, MPI_INT, window, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    EXPECT_EQUAL(next, (rank + 1) % size);
    MPI_Win_fence(0, window);
    EXPECT_EQUAL(cells[1], (rank + size - 1) % size);
    MPI_Win_free(&window);
}

CASE(ranks_may_view_a_file_with_etypes_of_different_sizes)
{
    int contents[MOST_RANKS];
    MPI_File file = new_file(MPI_INFO_NULL);
    MPI_Datatype etype = rank % 2 == 0 ? MPI_INT : MPI_BYTE;
    MPI_File_set_view(file, 0, etype, etype, "native", MPI_INFO_NULL);
    MPI_File_write_at_all(file, rank % 2 == 0 ? rank : 4 * rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(peek(contents, sizeof contents), 4 * size);
    for (int other = 0; other < size; other++) {
        EXPECT_EQUAL(contents[other], other);
    }
    MPI_File_close(&file);
}

CASE(a_folder_opens_for_reading_and_fails_only_when_it_is_read)
{
    MPI_File folder;
    char byte;
    EXPECT_EQUAL(MPI_File_open(WORLD, ".", MPI_MODE_RDONLY, MPI_INFO_NULL, &folder), MPI_SUCCESS);
    EXPECT_ERROR(MPI_File_read(folder, &byte, 1, MPI_CHAR, MPI_STATUS_IGNORE), MPI_ERR_BAD_FILE, "directory");
    MPI_File_close(&folder);
}

CASE(unknown_modes_are_ignored_and_any_end_closes_a_split_collective)
{
    MPI_File file;
    MPI_Status status;
    name_a_file();
    EXPECT_EQUAL(MPI_File_open(WORLD, path, NEW_FILE | 1 << 24, MPI_INFO_NULL, &file), MPI_SUCCESS);
    MPI_File_write_at_all_begin(file, 4L * rank, &rank, 1, MPI_INT);
    EXPECT_EQUAL(MPI_File_write_all_end(file, &rank, &status), MPI_SUCCESS);
    EXPECT_EQUAL(count_in(&status, MPI_INT), 1);
    MPI_File_close(&file);
}
