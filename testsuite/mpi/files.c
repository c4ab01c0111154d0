// Opening, sizing and describing files, every call that reads or writes one, and their errors.
// ranks: 1 4
// network ranks: 3
#include "files.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

static const char* hint_of(MPI_File file, const char* key)
{
    static char value[MPI_MAX_INFO_VAL];
    int length = sizeof value;
    int found;
    MPI_Info info;
    MPI_File_get_info(file, &info);
    MPI_Info_get_string(info, key, &length, value, &found);
    MPI_Info_free(&info);
    return found ? value : "none";
}

CASE(a_file_tells_how_it_was_opened_and_goes_when_it_is_closed)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_nodes", " 1000 ");
    MPI_Info_set(info, "cb_buffer_size", "nonsense");
    MPI_Info_set(info, "file_perm", "0600");
    MPI_File file = new_file(info);
    struct stat status;
    EXPECT(stat(path, &status) == 0 && (status.st_mode & 0777) == 0600);
    EXPECT_EQUAL(strtol(hint_of(file, "cb_nodes"), NULL, 10), size);
    EXPECT_TEXT(hint_of(file, "cb_buffer_size"), "4194304");
    EXPECT_TEXT(hint_of(file, "filename"), path);
    MPI_Info_set(info, "striping_unit", "65536");
    MPI_File_set_info(file, info);
    EXPECT_TEXT(hint_of(file, "striping_unit"), "65536");
    MPI_Info_free(&info);

    int number;
    MPI_Group group;
    MPI_File_get_amode(file, &number);
    EXPECT_EQUAL(number, NEW_FILE);
    MPI_File_get_group(file, &group);
    MPI_Group_rank(group, &number);
    EXPECT_EQUAL(number, rank);
    MPI_Group_free(&group);
#ifndef MPI_ABI_VERSION
    EXPECT(MPI_File_fromint(MPI_File_toint(file)) == file);
#ifndef MPI_ABI_VERSION
    EXPECT(MPI_File_f2c(MPI_File_c2f(file)) == file &&
           MPI_File_f2c(MPI_File_c2f(MPI_FILE_NULL)) == MPI_FILE_NULL);
#endif
#endif

    MPI_File stale = file;
    MPI_File_close(&file);
    EXPECT(file == MPI_FILE_NULL);
    EXPECT_ERROR(MPI_File_open(MPI_COMM_SELF, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &file),
                 MPI_ERR_NO_SUCH_FILE, path);
    EXPECT_ERROR(MPI_File_sync(stale), MPI_ERR_FILE, "fh");
}

CASE(permissions_that_are_not_octal_are_ignored)
{
    static const char* const values[] = {"0999", "4x", "1000000"};
    const mode_t before = umask(022);
    MPI_Info info;
    MPI_Info_create(&info);
    for (int index = 0; index < LENGTH(values); index++) {
        MPI_Info_set(info, "file_perm", values[index]);
        MPI_File file = new_file(info);
        struct stat status;
        EXPECT_EQUAL(stat(path, &status), 0);
        EXPECT_EQUAL(status.st_mode & 07777, 0644);
        MPI_File_close(&file);
    }
    MPI_Info_free(&info);
    umask(before);
}

CASE(a_file_that_is_to_go_when_it_is_closed_may_be_gone_already)
{
    MPI_File file = new_file(MPI_INFO_NULL);
    MPI_File own;
    MPI_File_open(MPI_COMM_SELF, path, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &own);
    MPI_File_close(&file);
    EXPECT_EQUAL(MPI_File_close(&own), MPI_SUCCESS);
}

CASE(a_file_is_cut_and_extended_and_appended_to)
{
    MPI_File file = new_file(MPI_INFO_NULL);
    MPI_File_preallocate(file, 5000);
    EXPECT_EQUAL(size_of(file), 5000);
    MPI_File_preallocate(file, 10);
    EXPECT_EQUAL(size_of(file), 5000);
    MPI_File_set_size(file, 42);
    EXPECT_EQUAL(size_of(file), 42);

    char prefixed[80];
    MPI_File again;
    snprintf(prefixed, sizeof prefixed, "UFS:%s", path);
    MPI_File_open(WORLD, prefixed, MPI_MODE_WRONLY | MPI_MODE_APPEND, MPI_INFO_NULL, &again);
    EXPECT(position_of(again, 0) == 42 && position_of(again, 1) == 42);
    MPI_File_close(&again);
    MPI_File_close(&file);
}

#define WAITED(call) ((call), MPI_Wait(&request, &status))
#define SPLIT(call, end) ((call), end(file, &value, &status))
#define ONE &value, 1, MPI_INT

/* Both move one int: at the rank's own pointer, from form 10 on at offset `form`, and from 20 on at the
 * shared pointer. */
// clang-format off
#define EVERY_FORM(verb)                                                                                     \
    static int verb##_by(MPI_File file, int form, int value)                                                 \
    {                                                                                                        \
        MPI_Status status;                                                                                   \
        MPI_Request request;                                                                                 \
        switch (form) {                                                                                      \
        case 0: MPI_File_##verb(file, ONE, &status); break;                                                  \
        case 1: MPI_File_##verb##_c(file, ONE, &status); break;                                              \
        case 2: MPI_File_##verb##_all(file, ONE, &status); break;                                            \
        case 3: MPI_File_##verb##_all_c(file, ONE, &status); break;                                          \
        case 4: WAITED(MPI_File_i##verb(file, ONE, &request)); break;                                        \
        case 5: WAITED(MPI_File_i##verb##_c(file, ONE, &request)); break;                                    \
        case 6: WAITED(MPI_File_i##verb##_all(file, ONE, &request)); break;                                  \
        case 7: WAITED(MPI_File_i##verb##_all_c(file, ONE, &request)); break;                                \
        case 8: SPLIT(MPI_File_##verb##_all_begin(file, ONE), MPI_File_##verb##_all_end); break;             \
        case 9: SPLIT(MPI_File_##verb##_all_begin_c(file, ONE), MPI_File_##verb##_all_end); break;           \
        case 10: MPI_File_##verb##_at(file, form, ONE, &status); break;                                      \
        case 11: MPI_File_##verb##_at_c(file, form, ONE, &status); break;                                    \
        case 12: MPI_File_##verb##_at_all(file, form, ONE, &status); break;                                  \
        case 13: MPI_File_##verb##_at_all_c(file, form, ONE, &status); break;                                \
        case 14: WAITED(MPI_File_i##verb##_at(file, form, ONE, &request)); break;                            \
        case 15: WAITED(MPI_File_i##verb##_at_c(file, form, ONE, &request)); break;                          \
        case 16: WAITED(MPI_File_i##verb##_at_all(file, form, ONE, &request)); break;                        \
        case 17: WAITED(MPI_File_i##verb##_at_all_c(file, form, ONE, &request)); break;                      \
        case 18: SPLIT(MPI_File_##verb##_at_all_begin(file, 18, ONE), MPI_File_##verb##_at_all_end); break;  \
        case 19: SPLIT(MPI_File_##verb##_at_all_begin_c(file, 19, ONE), MPI_File_##verb##_at_all_end); break;\
        case 20: MPI_File_##verb##_ordered(file, ONE, &status); break;                                       \
        case 21: MPI_File_##verb##_ordered_c(file, ONE, &status); break;                                     \
        case 22: SPLIT(MPI_File_##verb##_ordered_begin(file, ONE), MPI_File_##verb##_ordered_end); break;    \
        case 23: SPLIT(MPI_File_##verb##_ordered_begin_c(file, ONE), MPI_File_##verb##_ordered_end); break;  \
        case 24: MPI_File_##verb##_shared(file, ONE, &status); break;                                        \
        case 25: MPI_File_##verb##_shared_c(file, ONE, &status); break;                                      \
        case 26: WAITED(MPI_File_i##verb##_shared(file, ONE, &request)); break;                              \
        default: WAITED(MPI_File_i##verb##_shared_c(file, ONE, &request)); break;                            \
        }                                                                                                    \
        EXPECT_EQUAL(count_in(&status, MPI_INT), 1);                                                         \
        return value;                                                                                        \
    }
// clang-format on

EVERY_FORM(read)
EVERY_FORM(write)

enum { first_ordered = 20, first_shared = 24, most_ranks = 8 };

CASE(every_form_with_an_offset_or_the_ranks_own_pointer_moves_its_data)
{
    int contents[first_ordered * most_ranks];
    MPI_File file = new_file(MPI_INFO_NULL);
    view_a_column(file, MPI_INT, sizeof(int), "native");
    for (int form = 0; form < first_ordered; form++) {
        write_by(file, form, form * size + rank);
    }
    EXPECT_EQUAL(position_of(file, 0), 10);
    MPI_File_sync(file);
    EXPECT_EQUAL(peek(contents, sizeof contents), sizeof(int) * first_ordered * size);
    for (int index = 0; index < first_ordered * size; index++) {
        EXPECT_EQUAL(contents[index], index);
    }

    MPI_Offset byte;
    MPI_File_get_byte_offset(file, 3, &byte);
    EXPECT_EQUAL(byte, sizeof(int) * (3 * size + rank));
    MPI_File_seek(file, -1, MPI_SEEK_END);
    MPI_File_seek(file, 1 - first_ordered, MPI_SEEK_CUR);
    for (int form = 0; form < first_ordered; form++) {
        EXPECT_EQUAL(read_by(file, form, -1), form * size + rank);
    }
    MPI_File_close(&file);
}

CASE(the_shared_pointer_gives_each_place_once_and_ordered_calls_go_by_rank)
{
    enum { turns = 40, ordered = first_shared - first_ordered };
    MPI_File file = new_file(MPI_INFO_NULL);
    MPI_File_set_view(file, 3, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    for (int turn = 0; turn < turns; turn++) {
        write_by(file, turn < ordered ? first_ordered + turn : first_shared + turn % 4, turn * size + rank);
    }
    MPI_File_sync(file);
    EXPECT_EQUAL(position_of(file, 1), turns * size);
    MPI_File_seek_shared(file, -turns * size, MPI_SEEK_END);

    int seen[turns * most_ranks] = {0};
    for (int turn = 0; turn < turns; turn++) {
        const int value = read_by(file, turn < ordered ? first_ordered + turn : first_shared + turn % 4, -1);
        EXPECT(value >= 0 && value < turns * size && (turn >= ordered || value == turn * size + rank));
        seen[value]++;
    }
    MPI_Allreduce(MPI_IN_PLACE, seen, turns * size, MPI_INT, MPI_SUM, WORLD);
    for (int value = 0; value < turns * size; value++) {
        EXPECT_EQUAL(seen[value], 1);
    }
    MPI_File_close(&file);
}

/* Rank 0 makes no MPI call until the others' bytes are in the file. */
static void write_three_bytes_behind_rank_0(MPI_File file)
{
    if (rank != 0) {
        MPI_File_write_shared(file, "abc", 3, MPI_CHAR, MPI_STATUS_IGNORE);
    }
    char bytes[3 * most_ranks];
    for (int naps = 0; rank == 0 && read_without_mpi(bytes, sizeof bytes) < 3L * (size - 1); naps++) {
        EXPECT(naps < 60000);
        usleep(1000);
    }
}

CASE(the_shared_pointer_of_any_file_moves_while_rank_0_makes_no_call)
{
    MPI_File file = new_file(MPI_INFO_NULL);
    usleep(rank == 0 ? 0 : 20000);
    write_three_bytes_behind_rank_0(file);
    MPI_Barrier(WORLD);
    EXPECT_EQUAL(position_of(file, 1), 3 * (size - 1));
    MPI_File_close(&file);
}

CASE(a_sequential_file_goes_on_from_its_shared_pointer_while_rank_0_makes_no_call)
{
    MPI_File file;
    name_a_file();
    MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL, MPI_INFO_NULL, &file);
    EXPECT_ERROR(MPI_File_write_at(file, 0, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE),
                 MPI_ERR_UNSUPPORTED_OPERATION, "_shared");
    write_three_bytes_behind_rank_0(file);

    MPI_Offset disp;
    MPI_Datatype etype;
    MPI_Datatype filetype;
    char datarep[MPI_MAX_DATAREP_STRING];
    MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_SHORT, MPI_SHORT, "Internal", MPI_INFO_NULL);
    MPI_File_get_view(file, &disp, &etype, &filetype, datarep);
    EXPECT(disp == 3L * (size - 1) && etype == MPI_SHORT && filetype == MPI_SHORT);
    EXPECT_TEXT(datarep, "internal");
    MPI_File_close(&file);
    EXPECT(rank != 0 || MPI_File_delete(path, MPI_INFO_NULL) == MPI_SUCCESS);
}

CASE(in_atomic_mode_a_read_sees_one_whole_write)
{
    int values[300];
    const int count = are_writes_slow() ? 6 : LENGTH(values);
    int is_atomic;
    MPI_Datatype spaced;
    MPI_File file = new_file(MPI_INFO_NULL);
    MPI_Type_create_resized(MPI_INT, 0, 10000, &spaced);
    MPI_File_set_view(file, 0, MPI_INT, committed(spaced), "native", MPI_INFO_NULL);
    MPI_Type_free(&spaced);
    MPI_File_set_atomicity(file, 1);
    MPI_File_get_atomicity(file, &is_atomic);
    EXPECT(is_atomic);
    for (int turn = 0; turn < 30; turn++) {
        for (int index = 0; index < count; index++) {
            values[index] = turn * size + rank;
        }
        (turn % 10 == 0 ? MPI_File_write_at_all : MPI_File_write_at)(file, 0, values, count, MPI_INT,
                                                                     MPI_STATUS_IGNORE);
        MPI_File_read_at(file, 0, values, count, MPI_INT, MPI_STATUS_IGNORE);
        EXPECT(memcmp(values, values + 1, (count - 1) * sizeof(int)) == 0);
    }
    MPI_File_close(&file);
}

CASE(a_nonblocking_collective_access_waits_for_nobody_when_it_starts)
{
    int values[] = {rank, size + rank};
    int contents[2 * most_ranks];
    MPI_Request request;
    MPI_File file = new_file(MPI_INFO_NULL);
    view_a_column(file, MPI_INT, sizeof(int), "native");
    MPI_Recv(NULL, 0, MPI_INT, rank > 0 ? rank - 1 : MPI_PROC_NULL, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_File_iwrite_all(file, values, 2, MPI_INT, &request);
    MPI_Ssend(NULL, 0, MPI_INT, rank + 1 < size ? rank + 1 : MPI_PROC_NULL, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(peek(contents, sizeof contents) == 8L * size && contents[size + rank] == size + rank);
    MPI_File_close(&file);
}

CASE(what_cannot_be_opened_is_named_at_every_rank)
{
    MPI_File file = new_file(MPI_INFO_NULL);
    MPI_File other;
    EXPECT_ERROR(MPI_File_open(WORLD, path, NEW_FILE, MPI_INFO_NULL, &other), MPI_ERR_FILE_EXISTS, path);
    EXPECT_ERROR(MPI_File_open(WORLD, "no/such", NEW_FILE, MPI_INFO_NULL, &other), MPI_ERR_NO_SUCH_FILE,
                 "'no/such'");
    EXPECT_ERROR(MPI_File_open(WORLD, ".", MPI_MODE_RDWR, MPI_INFO_NULL, &other), MPI_ERR_BAD_FILE,
                 "directory");
    EXPECT_ERROR(MPI_File_open(WORLD, path, MPI_MODE_CREATE, MPI_INFO_NULL, &other), MPI_ERR_AMODE,
                 "_RDONLY");
    EXPECT_ERROR(MPI_File_delete("no/such", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE, "'no/such'");
    if (size > 1) {
        EXPECT_ERROR(
            MPI_File_open(WORLD, path, rank == 1 ? MPI_MODE_RDWR : MPI_MODE_RDONLY, MPI_INFO_NULL, &other),
            MPI_ERR_NOT_SAME, "amode");
        EXPECT_ERROR(
            MPI_File_open(WORLD, rank == 1 ? "elsewhere" : path, MPI_MODE_RDONLY, MPI_INFO_NULL, &other),
            MPI_ERR_NO_SUCH_FILE, "'elsewhere'");
    }

    MPI_File_open(WORLD, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &other);
    EXPECT_ERROR(MPI_File_write_all(other, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE), MPI_ERR_READ_ONLY, path);
    EXPECT_ERROR(MPI_File_set_size(other, 1), MPI_ERR_READ_ONLY, path);
    MPI_File_close(&other);
    MPI_File_close(&file);
}

CASE(a_wrong_argument_at_one_rank_fails_a_collective_call_at_all)
{
    int values[4] = {0};
    MPI_Request request;
    MPI_Datatype backwards;
    MPI_File file = new_file(MPI_INFO_NULL);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    const int offset = rank == size - 1 ? -1 : 0;
    EXPECT_ERROR(MPI_File_write_at_all(file, offset, values, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_ARG,
                 "offset is -1");
    MPI_File_iread_at_all(file, offset, values, 1, MPI_INT, &request);
    EXPECT_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_ARG, "offset is -1");
    EXPECT_ERROR(MPI_File_write_ordered(file, values, offset, MPI_INT, MPI_STATUS_IGNORE),
                 offset < 0 ? MPI_ERR_COUNT : MPI_ERR_OTHER, "count is -1");
    EXPECT_ERROR(MPI_File_set_view(file, 4 * offset, MPI_INT, MPI_INT, "native", MPI_INFO_NULL),
                 offset < 0 ? MPI_ERR_ARG : MPI_ERR_OTHER, "disp is -4");
    EXPECT_EQUAL(size_of(file), 0);

    MPI_Type_create_indexed_block(2, 1, (int[]){1, 0}, MPI_INT, &backwards);
    EXPECT_ERROR(MPI_File_set_view(file, 0, MPI_INT, backwards, "native", MPI_INFO_NULL), MPI_ERR_TYPE,
                 "not committed");
    EXPECT_ERROR(MPI_File_set_view(file, 0, MPI_INT, committed(backwards), "native", MPI_INFO_NULL),
                 MPI_ERR_IO, "ascend");
    EXPECT_ERROR(MPI_File_set_view(file, 0, MPI_INT, MPI_SHORT, "native", MPI_INFO_NULL), MPI_ERR_IO,
                 "etypes");
    EXPECT_ERROR(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "xdr", MPI_INFO_NULL),
                 MPI_ERR_UNSUPPORTED_DATAREP, "xdr");
    EXPECT_ERROR(MPI_File_write_at(file, INT64_MAX, values, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_ARG,
                 "no room");
    EXPECT_ERROR(MPI_File_seek(file, -1, MPI_SEEK_SET), MPI_ERR_ARG, "outside");
    EXPECT_ERROR(MPI_File_read_all_end(file, values, MPI_STATUS_IGNORE), MPI_ERR_IO, "read_all_begin");
    MPI_Type_free(&backwards);
    MPI_File_close(&file);
}

CASE(a_write_that_stops_short_fails_at_every_rank_with_the_reason)
{
    static int values[5000];
    struct rlimit before;
    MPI_File file = new_file(MPI_INFO_NULL);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    view_a_column(file, MPI_INT, sizeof(int), "native");
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){10001, before.rlim_max});
    const int code = MPI_File_write_all(file, values, LENGTH(values), MPI_INT, MPI_STATUS_IGNORE);
    setrlimit(RLIMIT_FSIZE, &before);
    EXPECT_ERROR(code, MPI_ERR_QUOTA, path);
    MPI_File_close(&file);
}

static MPI_File blamed;
static int blames;

static void count_blames(MPI_File* file, int* code, ...)
{
    *code = MPI_ERR_OTHER;
    blamed = *file;
    blames++;
}

CASE(the_null_files_handler_gets_errors_without_a_file_and_passes_to_new_files)
{
    MPI_Errhandler handler;
    MPI_File_get_errhandler(MPI_FILE_NULL, &handler);
    EXPECT(handler == MPI_ERRORS_RETURN);
    MPI_File_create_errhandler(count_blames, &handler);
    EXPECT_ERROR(MPI_Comm_set_errhandler(WORLD, handler), MPI_ERR_ERRHANDLER, "another type");
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    MPI_Errhandler_free(&handler);

    MPI_File file;
    name_a_file();
    MPI_File_open(WORLD, path, NEW_FILE, MPI_INFO_NULL, &file);
    MPI_File_call_errhandler(file, MPI_ERR_IO);
    EXPECT(blames == 1 && blamed == file);
    EXPECT_EQUAL(MPI_File_delete("no/such", MPI_INFO_NULL), MPI_ERR_OTHER);
    EXPECT(blames == 2 && blamed == MPI_FILE_NULL);
    MPI_File_close(&file);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
}
