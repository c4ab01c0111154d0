/* Opens Fortran modules as Python does, each in a scope of its own, and calls their `use_sentinels`.
 *
 * An argument is a module to open, `deep` to open the next with RTLD_DEEPBIND, or `close` for the last
 * opened. */
#define _GNU_SOURCE
#include <mpi.h>

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char** argv)
{
    MPI_Comm parent;
    void* module = NULL;
    int flags = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        MPI_Send(&argc, 1, MPI_INT, 0, 0, parent);
        MPI_Comm_disconnect(&parent);
        return MPI_Finalize();
    }
    for (int index = 1; index < argc; index++) {
        if (strcmp(argv[index], "deep") == 0) {
            flags = RTLD_DEEPBIND;
        } else if (strcmp(argv[index], "close") == 0) {
            dlclose(module);
        } else if ((module = dlopen(argv[index], RTLD_NOW | RTLD_LOCAL | flags)) == NULL) {
            fprintf(stderr, "%s\n", dlerror());
            MPI_Abort(MPI_COMM_WORLD, 1);
        } else {
            void (*use_sentinels)(void);
            *(void**)&use_sentinels = dlsym(module, "use_sentinels");
            use_sentinels();
            puts(argv[index]);
        }
    }
    return MPI_Finalize();
}
