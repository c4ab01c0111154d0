/* The two functions beyond the standard that let a caller see an operation's start or end. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "endings.h"

#include <dlfcn.h>
#include <stdlib.h>

int PMPIX_Request_is_complete(MPI_Request request);

int MPIX_Request_is_complete(MPI_Request request)
{
    const int is_complete = PMPIX_Request_is_complete(request);
    if (is_complete) {
        visit(REQUEST, (uintptr_t)request, ANY_SERIAL, publish, NULL);
    }
    return is_complete;
}

/* As in mpi/abi/mpich/request_hooks.hpp. With these, libmpifort fills and empties its copy of an array
 * section from inside the library's calls. That copy is the buffer that has a mirror. */
struct hooks {
    void (*on_start)(void* state);
    void (*on_done)(void* state);
    void (*on_destroy)(void* state);
};

struct section {
    uintptr_t request;
    const struct hooks* hooks;
    void* state;
};

static void on_start(void* state)
{
    const struct section* section = state;
    section->hooks->on_start(section->state);
    visit(REQUEST, section->request, ANY_SERIAL, restart, NULL);
}

static void on_done(void* state)
{
    const struct section* section = state;
    visit(REQUEST, section->request, ANY_SERIAL, publish, NULL);
    visit(ABANDONED, section->request, ANY_SERIAL, publish, NULL);
    section->hooks->on_done(section->state);
}

static void on_destroy(void* state)
{
    const struct section* section = state;
    section->hooks->on_destroy(section->state);
    free(state);
}

int MPII_Request_add_hooks(MPI_Request request, const struct hooks* hooks, void* state)
{
    static const struct hooks around = {on_start, on_done, on_destroy};
    __typeof__(MPII_Request_add_hooks)* add_hooks = dlsym(RTLD_NEXT, "MPII_Request_add_hooks");
    struct section* section = malloc(sizeof *section);
    *section = (struct section){(uintptr_t)request, hooks, state};

    const int is_added = add_hooks(request, &around, section);
    if (!is_added) {
        visit(REQUEST, section->request, ANY_SERIAL, publish, NULL);
        free(section);
    }
    return is_added;
}
