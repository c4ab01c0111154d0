/* What holds a buffer without a request: windows, their epochs, buffered sends and split collectives. */
#include "endings.h"

int end_window_creation(struct operation* operation, int code, const MPI_Win* win)
{
    return finish_later(operation, code, WINDOW, code == MPI_SUCCESS ? (uintptr_t)*win : 0);
}

int MPI_Win_free(MPI_Win* win)
{
    const MPI_Win freed = win == NULL ? MPI_WIN_NULL : *win;
    const uint64_t serial = next_serial();
    before_communication();
    const int code = end_accesses(serial, PMPI_Win_free(win), freed, MPI_ANY_SOURCE);
    if (code == MPI_SUCCESS) {
        visit(WINDOW, (uintptr_t)freed, serial, finish, NULL);
    }
    return code;
}

static bool give_host_address(struct operation* operation, void* address)
{
    *(void**)address = operation->mirrors[0].host;
    return false;
}

int MPI_Win_get_attr(MPI_Win win, int keyval, void* value, int* flag)
{
    const int code = PMPI_Win_get_attr(win, keyval, value, flag);
    if (code == MPI_SUCCESS && keyval == MPI_WIN_BASE) {
        visit(WINDOW, (uintptr_t)win, ANY_SERIAL, give_host_address, value);
    }
    return code;
}

int end_access(struct operation* operation, int code, MPI_Win win, int target)
{
    if (operation != NULL) {
        operation->target = target;
    }
    return finish_later(operation, code, ACCESS, (uintptr_t)win);
}

static bool finish_if_to(struct operation* operation, void* state)
{
    const int target = *(int*)state;
    return (target == MPI_ANY_SOURCE || target == operation->target) && finish(operation, NULL);
}

int end_accesses(uint64_t serial, int code, MPI_Win win, int target)
{
    visit(ACCESS, (uintptr_t)win, serial, code == MPI_SUCCESS ? finish_if_to : publish, &target);
    return after_communication(code);
}

int end_attach(struct operation* operation, int code, const void* attached)
{
    return finish_later(operation, code, ATTACHMENT, (uintptr_t)attached);
}

static bool detach(struct operation* operation, void* address)
{
    give_host_address(operation, address);
    return finish(operation, NULL);
}

int end_detach(uint64_t serial, int code, void* buffer_addr)
{
    if (code == MPI_SUCCESS) {
        const void* detached = *(void**)buffer_addr;
        visit(ATTACHMENT, (uintptr_t)detached, serial, detach, buffer_addr);
    }
    return code;
}

/* The library does the work at once, and libmpifort relies on that for its copy of an array section. */
int end_split_begin(struct operation* operation, int code, MPI_File file)
{
    finish_later(operation, code, SPLIT, (uintptr_t)file);
    visit(SPLIT, (uintptr_t)file, ANY_SERIAL, publish, NULL);
    return code;
}

static bool give_mirrored_address(struct operation* operation, void* state)
{
    void** address = state;
    *address = mirrored_address(&operation->mirrors[0], *address);
    return false;
}

void* split_address(MPI_File file, const void* buffer)
{
    void* address = (void*)buffer;
    if (buffer != NULL) {
        visit(SPLIT, (uintptr_t)file, ANY_SERIAL, give_mirrored_address, &address);
    }
    return address;
}

int end_split(uint64_t serial, int code, MPI_File file)
{
    visit(SPLIT, (uintptr_t)file, serial, code == MPI_SUCCESS ? finish : publish, NULL);
    return code;
}
