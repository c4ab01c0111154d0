/* A copy of some of the program's bytes in the driver's memory. The caller holds the layer's lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct mirror {
    char* host;
    size_t length;
    bool is_written; /* by the library */

    char* block;    /* the bytes, between two margins that must not change */
    char* snapshot; /* what the block held when it was last copied to or from */
    size_t start;   /* of the bytes in both */
};

/* Whether the bytes are mapped, and few enough. */
bool can_mirror(const char* host, size_t length);

/* The first three members are set. */
void open_mirror(struct mirror* mirror);
void close_mirror(struct mirror* mirror);

/* How many mirrors have been opened, not counting empty ones. */
long mirrors_opened(void);

/* What stands for a host address, which may lie outside the bytes. It is the same modulo 16. */
void* mirrored_address(const struct mirror* mirror, const void* host);

/* Copies these of the program's bytes to the block. */
void upload(struct mirror* mirror, const char* host, size_t length);

/* Copies only what the program has changed, since the library may be writing the rest. */
void upload_changes(struct mirror* mirror);

/* Gives the program the bytes that the library has changed: all of them, or those in a part. */
void download_changes(struct mirror* mirror);
void download_part(struct mirror* mirror, char* host, size_t length);
