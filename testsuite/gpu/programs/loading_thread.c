/* loading_thread PLUGIN sends|sessions|accesses: loads a plugin that brings the driver with it and calls MPI
 * from its constructor. Meanwhile another thread is in MPI: one of the program's that sends or opens
 * sessions, or the one that serves the other rank's accesses. With -DPLUGIN this file is that plugin. */
#include "../cuda.h"

#include <mpi.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void send_to_self(const int* out, int* in, int tag)
{
    MPI_Sendrecv(out, 1, MPI_INT, 0, tag, in, 1, MPI_INT, 0, tag, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

#ifdef PLUGIN

__attribute__((constructor)) static void on_load(void)
{
    CUcontext context;
    int* on_device;
    int got = 0;
    usleep(100000); /* so that the other thread sees the driver first */
    if (cuInit(0) == 0 && cuDevicePrimaryCtxRetain(&context, 0) == 0 && cuCtxSetCurrent(context) == 0 &&
        cuMemAlloc_v2((void**)&on_device, sizeof got) == 0) {
        send_to_self(&(int){42}, on_device, 1);
        send_to_self(on_device, &got, 1);
    }
    printf("got %d\n", got);
}

#else

static atomic_int is_loaded;

static void* keep_sending(void* unused)
{
    for (int got; !is_loaded;) {
        send_to_self(&(int){7}, &got, 0);
    }
    return unused;
}

/* It pauses, so that the load begins while it is outside MPI. */
static void* keep_opening_sessions(void* unused)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_memory_alloc_kinds", "cuda");
    for (MPI_Session session; usleep(50000), !is_loaded;) {
        MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Session_finalize(&session);
    }
    MPI_Info_free(&info);
    return unused;
}

static void load_beside_thread(const char* plugin, void* (*work)(void*))
{
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    dlopen(plugin, RTLD_NOW);
    is_loaded = 1;
    pthread_join(thread, NULL);
}

static void load_beside_accesses(const char* plugin)
{
    static int memory[3];
    int rank;
    MPI_Win win;
    MPI_Request request;
    MPI_Datatype ends;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    MPI_Win_create(memory, sizeof memory, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    if (rank == 0) {
        dlopen(plugin, RTLD_NOW);
    }
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int is_done = 0; !is_done; MPI_Test(&request, &is_done, MPI_STATUS_IGNORE)) {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
        MPI_Accumulate((int[]){1, 2}, 2, MPI_INT, 0, 0, 1, ends, MPI_MAX, win);
        MPI_Win_unlock(0, win);
    }
    MPI_Win_free(&win);
    MPI_Type_free(&ends);
}

int main(int argc, char** argv)
{
    int provided;
    const int has_window = strcmp(argv[2], "accesses") == 0;
    MPI_Init_thread(&argc, &argv, has_window ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, &provided);
    if (has_window) {
        load_beside_accesses(argv[1]);
    } else {
        load_beside_thread(argv[1], strcmp(argv[2], "sends") == 0 ? keep_sending : keep_opening_sessions);
    }
    return MPI_Finalize();
}

#endif
