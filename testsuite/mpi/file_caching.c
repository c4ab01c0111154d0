// ranks: 4
// transports: shm
// speed: slow
/* What a file system's client breaks by caching data, sizes and names. testsuite/site_guests runs this on
 * NFS. */
#include "files.h"

#include <sys/stat.h>

enum { page = 4096, length = 3 * page, piece = 97 };

static unsigned char contents[length];

/* What the standard asks for between conflicting accesses, outside atomic mode. */
static void sync_barrier_sync(MPI_File file)
{
    MPI_File_sync(file);
    MPI_Barrier(WORLD);
    MPI_File_sync(file);
}

/* This also fills the reader's cache. Gives the number of bytes. */
static int read_contents(MPI_File file)
{
    MPI_Status status;
    MPI_File_read_at(file, 0, contents, length, MPI_BYTE, &status);
    return count_in(&status, MPI_BYTE);
}

static void fill(MPI_File file, int start, int count, int value)
{
    unsigned char bytes[length];
    memset(bytes, value, count);
    MPI_File_write_at(file, start, bytes, count, MPI_BYTE, MPI_STATUS_IGNORE);
}

static void expect_filled(int start, int count, int value)
{
    for (int index = start; index < start + count; index++) {
        if (contents[index] != value) {
            FAIL("byte %d is %d, not %d", index, contents[index], value);
        }
    }
}

static MPI_File opened(MPI_Comm comm, const char* name, int mode)
{
    MPI_File file;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(comm, name, mode, MPI_INFO_NULL, &file);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    return file;
}

static void expect_missing(const char* name)
{
    MPI_File file;
    EXPECT_ERROR(MPI_File_open(MPI_COMM_SELF, name, MPI_MODE_RDONLY, MPI_INFO_NULL, &file),
                 MPI_ERR_NO_SUCH_FILE, name);
    MPI_Barrier(WORLD);
}

/* All ranks make a file in which each writes one byte. */
static void create(const char* name, int mode, int value)
{
    MPI_File file = opened(WORLD, name, MPI_MODE_CREATE | MPI_MODE_WRONLY | mode);
    fill(file, rank, 1, value);
    MPI_File_close(&file);
}

static void expect_created(const char* name, int value)
{
    MPI_File file = opened(MPI_COMM_SELF, name, MPI_MODE_RDONLY);
    EXPECT_EQUAL(read_contents(file), size);
    expect_filled(0, size, value);
    MPI_File_close(&file);
    MPI_Barrier(WORLD);
}

static void delete_at(int deleter, const char* name)
{
    EXPECT(rank != deleter || MPI_File_delete(name, MPI_INFO_NULL) == MPI_SUCCESS);
    MPI_Barrier(WORLD);
}

CASE(interleaved_pieces_of_pages_that_all_have_read_are_all_kept)
{
    enum { pieces = length / piece };
    MPI_File file = new_file(MPI_INFO_NULL);
    for (int turn = 0; turn < 3; turn++) {
        for (int index = (rank + turn) % size; index < pieces; index += size) {
            fill(file, index * piece, piece, turn + index);
        }
        sync_barrier_sync(file);
        EXPECT_EQUAL(read_contents(file), pieces * piece);
        for (int index = 0; index < pieces; index++) {
            expect_filled(index * piece, piece, turn + index);
        }
        sync_barrier_sync(file);
    }
    MPI_File_close(&file);
}

CASE(aggregators_that_share_a_page_keep_each_others_chunks)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_nodes", "4");
    MPI_Info_set(info, "cb_buffer_size", "1000");
    MPI_File file = new_file(info);
    MPI_Info_free(&info);
    const int count = length / size;
    for (int turn = 0; turn < 3; turn++) {
        view_a_column(file, MPI_BYTE, 1, "native");
        memset(contents, turn * size + rank, count);
        MPI_File_write_all(file, contents, count, MPI_BYTE, MPI_STATUS_IGNORE);
        sync_barrier_sync(file);
        MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
        MPI_File_read_all(file, contents, length, MPI_BYTE, MPI_STATUS_IGNORE);
        for (int index = 0; index < count * size; index++) {
            expect_filled(index, 1, turn * size + index % size);
        }
        sync_barrier_sync(file);
    }
    MPI_File_close(&file);
}

static void overwrite_in_turns(int is_atomic)
{
    MPI_File file = new_file(MPI_INFO_NULL);
    MPI_File_set_atomicity(file, is_atomic);
    for (int turn = 0; turn < 2 * size; turn++) {
        if (rank == turn % size) {
            fill(file, 0, length, turn);
        }
        is_atomic ? (void)MPI_Barrier(WORLD) : sync_barrier_sync(file);
        EXPECT_EQUAL(read_contents(file), length);
        expect_filled(0, length, turn);
        is_atomic ? (void)MPI_Barrier(WORLD) : sync_barrier_sync(file);
    }
    MPI_File_close(&file);
}

CASE(after_sync_barrier_sync_a_rank_reads_what_another_wrote_over_what_it_had_read)
{
    overwrite_in_turns(0);
}

CASE(in_atomic_mode_a_barrier_is_enough_for_that)
{
    overwrite_in_turns(1);
}

CASE(a_rank_that_wrote_beside_anothers_bytes_reads_both_when_it_opens_the_file_again)
{
    name_a_file();
    MPI_File file = opened(WORLD, path, MPI_MODE_CREATE | MPI_MODE_WRONLY);
    if (rank == size - 1) {
        fill(file, 0, size - 1, 1);
    }
    MPI_Barrier(WORLD);
    if (rank == 0) {
        fill(file, size - 1, 1, 1);
    }
    MPI_File_close(&file);
    expect_created(path, 1);
    delete_at(0, path);
}

CASE(records_at_the_shared_pointer_fill_a_page_without_loss)
{
    enum { turns = 8 };
    unsigned char record[piece];
    int records_of[256] = {0};
    memset(record, rank + 1, piece);
    MPI_File file = new_file(MPI_INFO_NULL);
    for (int turn = 0; turn < turns; turn++) {
        MPI_File_write_ordered(file, record, piece, MPI_BYTE, MPI_STATUS_IGNORE);
    }
    sync_barrier_sync(file);
    EXPECT_EQUAL(read_contents(file), turns * size * piece);
    sync_barrier_sync(file);
    for (int turn = 0; turn < turns; turn++) {
        MPI_File_write_shared(file, record, piece, MPI_BYTE, MPI_STATUS_IGNORE);
    }
    sync_barrier_sync(file);
    EXPECT_EQUAL(read_contents(file), 2 * turns * size * piece);
    for (int index = 0, start = 0; index < 2 * turns * size; index++, start += piece) {
        expect_filled(start, piece, index < turns * size ? index % size + 1 : contents[start]);
        records_of[contents[start]]++;
    }
    EXPECT_EQUAL(records_of[rank + 1], 2 * turns);
    MPI_File_close(&file);
}

CASE(the_size_and_the_end_follow_what_other_ranks_add)
{
    MPI_File file = new_file(MPI_INFO_NULL);
    for (int writer = 0; writer < size; writer++) {
        if (rank == writer) {
            fill(file, writer * piece, piece, 1);
        }
        sync_barrier_sync(file);
        MPI_File_seek(file, 0, MPI_SEEK_END);
        EXPECT_EQUAL(position_of(file, 0), (writer + 1) * piece);
        EXPECT_EQUAL(size_of(file), (writer + 1) * piece);
        sync_barrier_sync(file);
    }
    MPI_File_close(&file);
}

CASE(a_file_that_another_rank_has_extended_is_cut_back_to_its_old_size)
{
    MPI_File file = new_file(MPI_INFO_NULL);
    MPI_File_set_size(file, piece);
    for (int writer = 0; writer < size; writer++) {
        sync_barrier_sync(file);
        if (rank == writer) {
            fill(file, 0, length, 1);
        }
        sync_barrier_sync(file);
        MPI_File_set_size(file, piece);
        sync_barrier_sync(file);
        EXPECT_EQUAL(size_of(file), piece);
        EXPECT_EQUAL(read_contents(file), piece);
    }
    MPI_File_close(&file);
}

static void preallocate_between_writes(int mode)
{
    name_a_file();
    MPI_File file = opened(WORLD, path, MPI_MODE_CREATE | mode);
    MPI_File_set_size(file, page);
    sync_barrier_sync(file);
    EXPECT(mode == MPI_MODE_WRONLY || read_contents(file) == page);
    sync_barrier_sync(file);
    if (rank == size - 1) {
        fill(file, 0, page + piece, 1);
    }
    sync_barrier_sync(file);
    MPI_File_preallocate(file, length);
    sync_barrier_sync(file);
    EXPECT_EQUAL(size_of(file), length);
    if (rank == size - 1) {
        fill(file, 2 * page, page, 2);
    }
    MPI_File_close(&file);

    file = opened(WORLD, path, MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE);
    EXPECT_EQUAL(read_contents(file), length);
    expect_filled(0, page + piece, 1);
    expect_filled(2 * page, page, 2);
    MPI_File_close(&file);
}

CASE(preallocation_keeps_what_another_rank_has_written)
{
    preallocate_between_writes(MPI_MODE_RDWR);
}

CASE(preallocation_needs_no_right_to_read)
{
    preallocate_between_writes(MPI_MODE_WRONLY);
}

CASE(a_name_that_all_have_found_missing_is_created_and_deleted_again_and_again)
{
    name_a_file();
    for (int turn = 0; turn < 2 * size; turn++) {
        expect_missing(path);
        create(path, turn < size ? MPI_MODE_EXCL : 0, turn + 1);
        expect_created(path, turn + 1);
        delete_at(turn % size, path);
    }
}

CASE(a_name_is_created_exclusively_right_after_any_rank_has_deleted_it)
{
    name_a_file();
    for (int turn = 0; turn < size; turn++) {
        create(path, MPI_MODE_EXCL, turn + 1);
        expect_created(path, turn + 1);
        delete_at(turn, path);
    }
}

CASE(a_rank_deletes_a_file_that_another_has_made_since_it_last_looked)
{
    name_a_file();
    expect_missing(path);
    if (rank == 0) {
        MPI_File file = opened(MPI_COMM_SELF, path, MPI_MODE_CREATE | MPI_MODE_WRONLY);
        MPI_File_close(&file);
    }
    MPI_Barrier(WORLD);
    delete_at(size - 1, path);
    expect_missing(path);
}

CASE(a_file_that_goes_when_it_is_closed_is_gone_at_every_rank_and_its_name_is_free)
{
    name_a_file();
    for (int turn = 0; turn < 3; turn++) {
        create(path, MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE, turn);
        expect_missing(path);
    }
}

/* As a program does that keeps its last checkpoint. */
CASE(a_new_file_is_not_mistaken_for_the_one_that_had_its_name)
{
    char old[sizeof path + 4];
    name_a_file();
    snprintf(old, sizeof old, "%s.old", path);
    for (int mover = 0; mover < size; mover++) {
        create(path, 0, 1);
        expect_created(path, 1);
        EXPECT(rank != mover || rename(path, old) == 0);
        MPI_Barrier(WORLD);
        create(path, 0, 2);
        expect_created(path, 2);
        expect_created(old, 1);
        delete_at(mover, old);
    }
    delete_at(0, path);
}

CASE(a_file_is_made_in_a_folder_that_all_have_found_missing)
{
    char inside[sizeof path + 5];
    name_a_file();
    snprintf(inside, sizeof inside, "%s/file", path);
    expect_missing(inside);
    EXPECT(rank != size - 1 || mkdir(path, 0700) == 0);
    MPI_Barrier(WORLD);
    create(inside, 0, 1);
    expect_created(inside, 1);
    delete_at(size - 1, inside);
    EXPECT(rank != size - 1 || rmdir(path) == 0);
}
