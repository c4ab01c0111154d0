/* Two ranks exchange a large message. Each prints the name of the process that the library has made its
 * ptracer, or "nobody" or "anybody", and "once" or "twice" for how the message that it received was copied.
 */
#define _GNU_SOURCE
#include <mpi.h>

#include <linux/prctl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { length = 4 << 20 };

static char ptracer[32] = "nobody";
static long bytes_read;

/* The library calls these two in place of libc's. Both pass the call on to the kernel. */
int prctl(int option, unsigned long first, unsigned long second, unsigned long third, unsigned long fourth)
{
    if (option == PR_SET_PTRACER) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%lu/comm", first);
        FILE* file = fopen(path, "r");
        if (file == NULL || fscanf(file, "%31s", ptracer) != 1) {
            strcpy(ptracer, first == PR_SET_PTRACER_ANY ? "anybody" : "unknown");
        }
        if (file != NULL) {
            fclose(file);
        }
    }
    return (int)syscall(SYS_prctl, option, first, second, third, fourth);
}

ssize_t process_vm_readv(pid_t process, const struct iovec* own, unsigned long count,
                         const struct iovec* other, unsigned long other_count, unsigned long flags)
{
    const ssize_t result = syscall(SYS_process_vm_readv, process, own, count, other, other_count, flags);
    bytes_read += result > 0 ? result : 0;
    return result;
}

int main(int count, char** words)
{
    static char out[length];
    static char in[length];
    int rank;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const int other = rank ^ 1;
    memset(out, 'a' + rank, length);
    MPI_Sendrecv(out, length, MPI_CHAR, other, 0, in, length, MPI_CHAR, other, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    memset(out, 'a' + other, length);
    if (memcmp(in, out, length) != 0) {
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    printf("%s %s\n", ptracer, bytes_read >= length / 4 ? "once" : "twice"); /* the sender may write a half */
    return MPI_Finalize();
}
