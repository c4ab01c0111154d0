/* late_driver PLUGIN: loads the driver long after MPI_Init, as the CUDA runtime and Python do, and sends from
 * device memory. It is not linked with the driver. */
#include <mpi.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static int pass_on(const void* out, void* in)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return MPI_Sendrecv(out, 1, MPI_INT, 1 - rank, 0, in, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD,
                        MPI_STATUS_IGNORE);
}

static const char* state_of(const char* library)
{
    return dlopen(library, RTLD_LAZY | RTLD_NOLOAD) != NULL ? "loaded" : "not loaded";
}

#define CALL(name, parameters, ...)                                                                          \
    if (((int(*) parameters)dlsym(driver, #name))(__VA_ARGS__) != 0) {                                       \
        abort();                                                                                             \
    }

int main(int argc, char** argv)
{
    int provided;
    int value = 7;
    int got = 0;
    MPI_Init_thread(&argc, &argv, argc > 2 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    for (int round = 0; round < 3; round++) {
        void* plugin = dlopen(argv[1], RTLD_NOW);
        for (int call = 0; call < 3; call++) {
            pass_on(&value, &got);
        }
        dlclose(plugin);
        pass_on(&value, &got);
    }
    const char* plugin_state = state_of(argv[1]);
    const char* driver_state = state_of("libcuda.so.1");

    void* driver = dlopen("libcuda.so.1", RTLD_NOW);
    void* context;
    int* on_device;
    pass_on(&value, &got); /* it is not initialized yet */
    CALL(cuInit, (unsigned), 0)
    CALL(cuDevicePrimaryCtxRetain, (void**, int), &context, 0)
    CALL(cuCtxSetCurrent, (void*), context)
    CALL(cuMemAlloc_v2, (int**, size_t), &on_device, sizeof value)
    value = 42;
    pass_on(&value, on_device);
    pass_on(on_device, &got);
    printf("plugin %s, driver %s, got %d\n", plugin_state, driver_state, got);
    return MPI_Finalize();
}
