/* The mirrors of one MPI call, and the table that keeps them until the call's operation is complete. */
#pragma once

#include "mirror.h"
#include "spans.h"

#include <stdint.h>

enum { MOST_BUFFERS = 3 };

/* An argument of the call. */
struct buffer {
    void* address;
    struct span span;
    bool is_written;
};

/* What an operation waits for, and which handle stands for that. */
enum owner {
    REQUEST,    /* the request */
    ACCESS,     /* the window, whose epoch it is in */
    WINDOW,     /* the window, whose memory it is */
    SPLIT,      /* the file, with its split collective */
    ATTACHMENT, /* the address that the library has for buffered sends */
    ABANDONED,  /* the request, which was freed, so that nothing tells when it is complete */
    OWNERS
};

struct partitions {
    int count;
    char* first; /* the lowest byte of the first one */
    size_t length;
    MPI_Aint stride;
};

struct operation {
    struct mirror mirrors[MOST_BUFFERS];
    int mirror_count;

    uintptr_t handle;
    int target;         /* of an access */
    bool is_persistent; /* of a request */
    bool is_active;     /* likewise */
    struct partitions partitions;

    uint64_t serial;
    struct operation* next;
};

/* Takes or releases the layer's lock, which is never held across an MPI call. */
void lock_layer(void);
void unlock_layer(void);

/* Replaces the addresses of the buffers that it mirrors. Gives null if there are none. */
struct operation* mirror_buffers(struct buffer* buffers, int count);

/* Each of these takes the operation, which may be null, and returns the call's `code`. */
int finish_now(struct operation* operation, int code);
int finish_later(struct operation* operation, int code, enum owner owner, uintptr_t handle);

/* Take it before the call that completes operations. Other threads may add some during that call, even
 * under a handle that it has just freed. */
uint64_t next_serial(void);

#define ANY_HANDLE UINTPTR_MAX
#define ANY_SERIAL UINT64_MAX

/* Runs under the lock, and returns whether the operation is over. */
typedef bool visitor(struct operation* operation, void* state);

/* Visits the owner's operations that came before the serial, and discards those that are over. */
void visit(enum owner owner, uintptr_t handle, uint64_t serial, visitor* action, void* state);

/* Visitors that give the program what the library has written. Only the last ends the operation. */
bool publish(struct operation* operation, void* unused);
bool publish_received(struct operation* operation, void* unused);
bool finish(struct operation* operation, void* unused);

/* For a visitor that returns true. Its mirrors stay for good, and are published like a window's. */
void abandon(struct operation* operation);

/* Any communication may tell another rank that it can access a window, or tell this one that it has. */
void before_communication(void);
int after_communication(int code);
