/* The driver's memory, in pooled blocks. The caller holds the layer's lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

__attribute__((noreturn, format(printf, 1, 2))) void fail(const char* format, ...);

/* `kind` is device, managed, pinned or mixed. */
void open_memory(const char* kind, unsigned seed);

/* Whether the next buffer is to leave the host's memory. Only `mixed` ever says no. */
bool draw_mirrored(void);

/* A block is aligned to 16 bytes. */
char* take_block(size_t length);
void return_block(char* block, size_t length);

/* In either direction. The bytes have landed when it returns. */
void copy_bytes(void* to, const void* from, size_t length);
