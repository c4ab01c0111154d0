/* A profiling layer that moves an unchanged MPI program's buffers into a GPU's memory. Preload it.
 *
 * Each call gets mirrors of its buffers, and the bytes that the library changes are copied back when the
 * operation is complete. generate.py writes the wrappers of those calls. This file starts and ends the layer.
 *
 *     MIRROR_MEMORY   device (the default), managed, pinned, or mixed: each buffer host or device, by lot
 *     MIRROR_SEED     for the lots, which also differ by rank
 *     MIRROR_WATCH    if set, a thread copies back all the time, for programs that poll their memory
 */
#include "memory.h"
#include "operations.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_t watcher;
static atomic_bool is_watching;

static void* watch(void* unused)
{
    while (is_watching) {
        visit(REQUEST, ANY_HANDLE, ANY_SERIAL, publish_received, NULL);
        after_communication(MPI_SUCCESS);
        usleep(5000);
    }
    return unused;
}

static const char* variable_or(const char* name, const char* fallback)
{
    const char* value = getenv(name);
    return value != NULL ? value : fallback;
}

static int open_layer(int code)
{
    if (code != MPI_SUCCESS) {
        return code;
    }
    int rank;
    int size;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    PMPI_Comm_size(MPI_COMM_WORLD, &size);
    const unsigned seed = strtoul(variable_or("MIRROR_SEED", "1"), NULL, 10);
    open_memory(variable_or("MIRROR_MEMORY", "device"), seed * size + rank);

    is_watching = getenv("MIRROR_WATCH") != NULL;
    if (is_watching && pthread_create(&watcher, NULL, watch, NULL) != 0) {
        fail("cannot start a thread");
    }
    return code;
}

int MPI_Init(int* argc, char*** argv)
{
    return open_layer(PMPI_Init(argc, argv));
}

int MPI_Init_thread(int* argc, char*** argv, int required, int* provided)
{
    return open_layer(PMPI_Init_thread(argc, argv, required, provided));
}

int MPI_Finalize(void)
{
    if (atomic_exchange(&is_watching, false)) {
        pthread_join(watcher, NULL);
    }
    printf("mirrored %ld buffers\n", mirrors_opened());
    fflush(stdout);
    return PMPI_Finalize();
}
