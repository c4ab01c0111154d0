#include "operations.h"

#include "memory.h"

#include <pthread.h>
#include <stdlib.h>

/* Only requests are many enough to be spread by their handles. Each other owner has one list. */
enum { REQUEST_LISTS = 65521 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct operation* lists[OWNERS + REQUEST_LISTS];
static _Atomic uint64_t serials;

void lock_layer(void)
{
    pthread_mutex_lock(&lock);
}

void unlock_layer(void)
{
    pthread_mutex_unlock(&lock);
}

static struct mirror bytes_of(const struct buffer* buffer)
{
    return (struct mirror){.host = (char*)buffer->address + buffer->span.low,
                           .length = buffer->span.high - buffer->span.low,
                           .is_written = buffer->is_written};
}

static bool is_real(const struct buffer* buffer)
{
    return buffer->span.is_valid && buffer->address != MPI_BOTTOM && buffer->address != MPI_IN_PLACE &&
           buffer->address != MPI_BUFFER_AUTOMATIC;
}

/* The library must see that these are aliases, so they share a mirror. */
static bool are_aliases(const struct buffer* first, const struct buffer* second)
{
    const struct mirror left = bytes_of(first);
    const struct mirror right = bytes_of(second);
    return first->address == second->address ||
           (left.host < right.host + right.length && right.host < left.host + left.length);
}

static void widen(struct mirror* mirror, struct mirror other)
{
    char* end = mirror->host + mirror->length;
    char* other_end = other.host + other.length;
    mirror->host = other.host < mirror->host ? other.host : mirror->host;
    mirror->length = (other_end > end ? other_end : end) - mirror->host;
    mirror->is_written |= other.is_written;
}

/* Mirrors the first buffer together with its aliases among the others, and marks them all as dealt with. */
static void mirror_first(struct operation* operation, struct buffer* buffers, int count)
{
    struct mirror mirror = bytes_of(&buffers[0]);
    bool is_included[MOST_BUFFERS] = {true};
    for (int index = 1; index < count; index++) {
        is_included[index] = is_real(&buffers[index]) && are_aliases(&buffers[0], &buffers[index]);
        if (is_included[index]) {
            widen(&mirror, bytes_of(&buffers[index]));
        }
    }

    const bool is_mirrored = draw_mirrored() && can_mirror(mirror.host, mirror.length);
    if (is_mirrored) {
        open_mirror(&mirror);
        operation->mirrors[operation->mirror_count++] = mirror;
    }
    for (int index = 0; index < count; index++) {
        if (is_included[index] && is_mirrored) {
            buffers[index].address = mirrored_address(&mirror, buffers[index].address);
        }
        buffers[index].span.is_valid &= !is_included[index];
    }
}

struct operation* mirror_buffers(struct buffer* buffers, int count)
{
    struct operation* operation = calloc(1, sizeof *operation);
    lock_layer();
    for (int index = 0; index < count; index++) {
        if (is_real(&buffers[index])) {
            mirror_first(operation, buffers + index, count - index);
        }
    }
    unlock_layer();
    if (operation->mirror_count == 0) {
        free(operation);
        return NULL;
    }
    return operation;
}

static void discard(struct operation* operation)
{
    for (int index = 0; index < operation->mirror_count; index++) {
        close_mirror(&operation->mirrors[index]);
    }
    free(operation);
}

/* Buffers that the library should only read are included, so that a test sees if it wrote to them. */
bool publish(struct operation* operation, void* unused)
{
    (void)unused;
    for (int index = 0; index < operation->mirror_count; index++) {
        download_changes(&operation->mirrors[index]);
    }
    return false;
}

bool finish(struct operation* operation, void* unused)
{
    publish(operation, unused);
    return true;
}

int finish_now(struct operation* operation, int code)
{
    if (operation != NULL) {
        lock_layer();
        publish(operation, NULL);
        discard(operation);
        unlock_layer();
    }
    return code;
}

static struct operation** list_of(enum owner owner, uintptr_t handle)
{
    return &lists[owner == REQUEST ? OWNERS + handle % REQUEST_LISTS : owner];
}

static void insert(struct operation* operation, enum owner owner, uintptr_t handle)
{
    struct operation** list = list_of(owner, handle);
    operation->handle = handle;
    operation->serial = serials++;
    operation->next = *list;
    *list = operation;
}

int finish_later(struct operation* operation, int code, enum owner owner, uintptr_t handle)
{
    if (operation == NULL || code != MPI_SUCCESS) {
        return finish_now(operation, code);
    }
    lock_layer();
    insert(operation, owner, handle);
    unlock_layer();
    return code;
}

uint64_t next_serial(void)
{
    return serials;
}

void visit(enum owner owner, uintptr_t handle, uint64_t serial, visitor* action, void* state)
{
    const bool is_spread = owner == REQUEST && handle == ANY_HANDLE;
    lock_layer();
    for (uintptr_t list = 0; list < (is_spread ? REQUEST_LISTS : 1); list++) {
        for (struct operation** link = list_of(owner, is_spread ? list : handle); *link != NULL;) {
            struct operation* operation = *link;
            const bool is_meant = handle == ANY_HANDLE || handle == operation->handle;
            if (is_meant && operation->serial < serial && action(operation, state)) {
                *link = operation->next;
                discard(operation);
            } else {
                link = &operation->next;
            }
        }
    }
    unlock_layer();
}

void abandon(struct operation* operation)
{
    struct operation* heir = malloc(sizeof *heir);
    *heir = *operation;
    operation->mirror_count = 0;
    insert(heir, ABANDONED, heir->handle);
}

static bool upload_window(struct operation* operation, void* unused)
{
    (void)unused;
    upload_changes(&operation->mirrors[0]);
    return false;
}

bool publish_received(struct operation* operation, void* unused)
{
    (void)unused;
    for (int index = 0; index < operation->mirror_count; index++) {
        if (operation->mirrors[index].is_written) {
            download_changes(&operation->mirrors[index]);
        }
    }
    return false;
}

void before_communication(void)
{
    visit(WINDOW, ANY_HANDLE, ANY_SERIAL, upload_window, NULL);
}

int after_communication(int code)
{
    visit(WINDOW, ANY_HANDLE, ANY_SERIAL, publish, NULL);
    visit(ABANDONED, ANY_HANDLE, ANY_SERIAL, publish_received, NULL);
    return code;
}
