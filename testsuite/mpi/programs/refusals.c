/* Calls each function that its arguments name, and prints those that are refused as unsupported. */
#include <mpi.h>

#include <dlfcn.h>
#include <stdio.h>

/* They read no argument but a communicator, which is at most the sixth. */
typedef int refuser(long, long, long, long, long, long);

int main(int argc, char** argv)
{
    const long world = MPI_COMM_WORLD;
    void* libraries = dlopen(NULL, RTLD_NOW);
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int index = 1; index < argc; index++) {
        refuser* function = (refuser*)dlsym(libraries, argv[index]);
        int error_class = MPI_SUCCESS;
        if (function != NULL) {
            MPI_Error_class(function(world, world, world, world, world, world), &error_class);
        }
        if (error_class == MPI_ERR_UNSUPPORTED_OPERATION) {
            puts(argv[index]);
        }
    }
    return MPI_Finalize();
}
