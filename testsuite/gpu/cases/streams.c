// ranks: 2
#define THREAD_LEVEL MPI_THREAD_MULTIPLE
#include "buffers.h"

#include <pthread.h>

/* If Moor waited for the stream, or used the default one, the job would hang. These are its first calls on
 * the device, so they also want its kernels, fill its pools and open handles. One of those is due to be
 * closed. */
CASE(a_stream_that_the_program_has_blocked_delays_nothing)
{
    MPI_Datatype spread = every_other(LARGE);
    const struct buffer gate = blank_in(PINNED, 1);
    const struct buffer out = filled_in(DEVICE, LARGE, 0);
    const struct buffer freed = filled_in(DEVICE, LARGE, 0);
    const struct buffer in[] = {blank_in(DEVICE, 2), blank_in(DEVICE, LARGE), blank_in(DEVICE, 2 * LARGE),
                                blank_in(DEVICE, LARGE), blank_in(HOST, LARGE)};
    CUstream stream;
    CUDA(cuStreamCreate(&stream, 0));
    MPI_Sendrecv(freed.data, LARGE, MPI_INT, NEXT, 0, in[1].data, LARGE, MPI_INT, PREVIOUS, 0, WORLD,
                 MPI_STATUS_IGNORE);
    release(freed);
    CUDA(cuStreamWaitValue32_v2(stream, gate.data, 1, CU_STREAM_WAIT_VALUE_EQ));

    for (int round = 0; round < 3; round++) {
        MPI_Sendrecv(out.data, 2, MPI_INT, NEXT, 0, in[0].data, 2, MPI_INT, PREVIOUS, 0, WORLD,
                     MPI_STATUS_IGNORE);
        MPI_Alltoall(out.data, LARGE / 2, MPI_INT, in[1].data, LARGE / 2, MPI_INT, WORLD);
        MPI_Sendrecv(out.data, LARGE, MPI_INT, NEXT, 0, in[2].data, 1, spread, PREVIOUS, 0, WORLD,
                     MPI_STATUS_IGNORE);
        MPI_Allreduce(out.data, in[3].data, LARGE, MPI_INT, MPI_MAX, WORLD);
        MPI_Sendrecv(out.data, LARGE, MPI_INT, NEXT, 0, in[4].data, LARGE, MPI_INT, PREVIOUS, 0, WORLD,
                     MPI_STATUS_IGNORE);
    }
    EXPECT_EQUAL(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
    __atomic_store_n((unsigned*)gate.data, 1, __ATOMIC_RELEASE);
    CUDA(cuStreamSynchronize(stream));

    EXPECT_MESSAGE(download(in[0]), 2, PREVIOUS, 0);
    EXPECT_SPREAD(download(in[2]), LARGE, PREVIOUS, 0);
    EXPECT_MESSAGE(download(in[3]), LARGE, size - 1, 0);
    EXPECT_MESSAGE(download(in[4]), LARGE, PREVIOUS, 0);
    for (int index = 0; index < LENGTH(in); index++) {
        release(in[index]);
    }
    release(out);
    release(gate);
    MPI_Type_free(&spread);
}

struct job {
    int number;
    MPI_Comm comm;
};

static void* communicate(void* argument)
{
    const struct job* job = argument;
    const int counts[] = {1, 3000, LARGE};
    use_device(job->number);
    for (int round = 0; round < 12; round++) {
        const int count = counts[round % LENGTH(counts)];
        const struct buffer out = filled_in(round % 4 == 0 ? MANAGED : DEVICE, count, job->number);
        const struct buffer in = blank_in(DEVICE, count);
        pass_around(out, in, count, job->number, job->comm);
        MPI_Allreduce(out.data, in.data, count, MPI_INT, MPI_MIN, job->comm);
        EXPECT_MESSAGE(download(in), count, 0, job->number);
        release(out);
        release(in);
    }
    return NULL;
}

CASE(threads_communicate_at_once_each_on_its_device)
{
    struct job jobs[3];
    pthread_t threads[LENGTH(jobs)];
    for (int number = 0; number < LENGTH(jobs); number++) {
        jobs[number].number = number;
        MPI_Comm_dup(WORLD, &jobs[number].comm);
        EXPECT_EQUAL(pthread_create(&threads[number], NULL, communicate, &jobs[number]), 0);
    }
    for (int number = 0; number < LENGTH(jobs); number++) {
        pthread_join(threads[number], NULL);
        MPI_Comm_free(&jobs[number].comm);
    }
}
