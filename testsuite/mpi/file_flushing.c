// Syncing and closing reach the device, which a filter makes fail for the last rank and then for the first.
// ranks: 3
// transports: shm
#include "files.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* It cannot be undone. */
static void make_fsync_fail(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fsync, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EIO),
    };
    const struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    EXPECT_EQUAL(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    EXPECT_EQUAL(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
}

static MPI_File file_written_by_all(void)
{
    MPI_File file;
    name_a_file();
    EXPECT_EQUAL(MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file), 0);
    EXPECT_EQUAL(MPI_File_write_at(file, rank, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE), MPI_SUCCESS);
    return file;
}

CASE(a_device_that_fails_at_one_rank_fails_the_sync_and_the_close_at_all)
{
    if (rank == size - 1) {
        make_fsync_fail();
    }
    MPI_File file = file_written_by_all();
    EXPECT_ERROR(MPI_File_sync(file), MPI_ERR_IO, path);
    EXPECT_ERROR(MPI_File_close(&file), MPI_ERR_IO, "flush");
    unlink(path);
}

CASE(an_aggregator_syncs_what_it_wrote_for_the_others)
{
    MPI_File file = new_file(MPI_INFO_NULL);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    view_a_column(file, MPI_INT, sizeof(int), "native");
    const int values[4] = {0};
    const int count = rank == 0 ? 0 : 4;
    EXPECT_EQUAL(MPI_File_write_all(file, values, count, MPI_INT, MPI_STATUS_IGNORE), MPI_SUCCESS);
    EXPECT_EQUAL(MPI_File_sync(file), MPI_SUCCESS);

    if (rank == 0) {
        make_fsync_fail();
    }
    EXPECT_EQUAL(MPI_File_write_all(file, values, count, MPI_INT, MPI_STATUS_IGNORE), MPI_SUCCESS);
    EXPECT_ERROR(MPI_File_sync(file), MPI_ERR_IO, "flush");
    MPI_File_close(&file);
}
