/* Prints each change that libmpi makes to the environment in a way that another thread's getenv may not
 * survive, and then the variables that are named as arguments.
 */
#define _GNU_SOURCE
#include <mpi.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void* watch(const char* function, const char* name, void* caller)
{
    Dl_info place;
    if (dladdr(caller, &place) != 0 && strstr(place.dli_fname, "libmpi") != NULL) {
        printf("libmpi has called %s for %s\n", function, name);
    }
    return dlsym(RTLD_NEXT, function);
}

int setenv(const char* name, const char* value, int replace)
{
    int (*real)(const char*, const char*, int) = watch("setenv", name, __builtin_return_address(0));
    return real(name, value, replace);
}

int unsetenv(const char* name)
{
    int (*real)(const char*) = watch("unsetenv", name, __builtin_return_address(0));
    return real(name);
}

int putenv(char* entry)
{
    int (*real)(char*) = watch("putenv", entry, __builtin_return_address(0));
    return real(entry);
}

int main(int argc, char** argv)
{
    int number;
    MPI_T_cvar_handle handle;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &number);
    MPI_T_cvar_get_index("MOOR_STALL_REPORT", &number);
    MPI_T_cvar_handle_alloc(number, NULL, &handle, &number);
    MPI_T_cvar_write(handle, &(int){77});
    MPI_T_cvar_handle_free(&handle);
    MPI_T_finalize();

    MPI_Init(NULL, NULL);
    for (int index = 1; index < argc; index++) {
        puts(getenv(argv[index]));
    }
    return MPI_Finalize();
}
