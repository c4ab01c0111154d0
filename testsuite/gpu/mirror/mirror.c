#include "mirror.h"

#include "memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ALIGNMENT = 16, MARGIN = 16, MARGIN_BYTE = 0xa5, LONGEST = 1 << 29 };

static long opened;

bool can_mirror(const char* host, size_t length)
{
    const size_t into_page = (uintptr_t)host % sysconf(_SC_PAGESIZE);
    return length == 0 ||
           (length <= LONGEST && msync((char*)host - into_page, into_page + length, MS_ASYNC) == 0);
}

static size_t block_length(const struct mirror* mirror)
{
    return mirror->start + mirror->length + MARGIN;
}

static ptrdiff_t offset_of(const struct mirror* mirror, const void* host)
{
    return (ptrdiff_t)mirror->start + ((const char*)host - mirror->host);
}

void open_mirror(struct mirror* mirror)
{
    mirror->start = MARGIN + (uintptr_t)mirror->host % ALIGNMENT;
    mirror->block = take_block(block_length(mirror));
    mirror->snapshot = malloc(block_length(mirror));
    memset(mirror->snapshot, MARGIN_BYTE, mirror->start);
    memcpy(mirror->snapshot + mirror->start, mirror->host, mirror->length);
    memset(mirror->snapshot + mirror->start + mirror->length, MARGIN_BYTE, MARGIN);
    copy_bytes(mirror->block, mirror->snapshot, block_length(mirror));
    opened += mirror->length > 0;
}

void close_mirror(struct mirror* mirror)
{
    return_block(mirror->block, block_length(mirror));
    free(mirror->snapshot);
}

long mirrors_opened(void)
{
    return opened;
}

void* mirrored_address(const struct mirror* mirror, const void* host)
{
    return mirror->block + offset_of(mirror, host);
}

void upload(struct mirror* mirror, const char* host, size_t length)
{
    const ptrdiff_t offset = offset_of(mirror, host);
    memcpy(mirror->snapshot + offset, host, length);
    copy_bytes(mirror->block + offset, mirror->snapshot + offset, length);
}

/* The first index from `index` on at which the two differ, or else `length`. */
static size_t next_difference(const char* left, const char* right, size_t index, size_t length)
{
    enum { STEP = 256 };
    while (index + STEP <= length && memcmp(left + index, right + index, STEP) == 0) {
        index += STEP;
    }
    while (index < length && left[index] == right[index]) {
        index++;
    }
    return index;
}

/* A run goes on over a gap that is shorter than an int. Otherwise each changed int could be a copy. */
void upload_changes(struct mirror* mirror)
{
    const char* before = mirror->snapshot + mirror->start;
    size_t next = next_difference(mirror->host, before, 0, mirror->length);
    while (next < mirror->length) {
        const size_t first = next;
        size_t end;
        do {
            end = next + 1;
            next = next_difference(mirror->host, before, end, mirror->length);
        } while (next < mirror->length && next - end < sizeof(int));
        upload(mirror, mirror->host + first, end - first);
    }
}

/* Valid until the next call. */
static const char* fetch(const char* block, size_t length)
{
    static char* copy;
    static size_t capacity;
    if (length > capacity) {
        free(copy);
        copy = malloc(length);
        capacity = length;
    }
    copy_bytes(copy, block, length);
    return copy;
}

/* Each byte on its own, since the ones between may be another thread's or another operation's. */
static void apply_changes(char* host, char* before, const char* now, size_t length)
{
    enum { STEP = 4096 };
    size_t index = next_difference(now, before, 0, length);
    while (index < length) {
        for (const size_t end = length - index < STEP ? length : index + STEP; index < end; index++) {
            if (now[index] != before[index]) {
                host[index] = before[index] = now[index];
            }
        }
        index = next_difference(now, before, index, length);
    }
}

/* Ends the process if the library has written where no test would see it. */
static void check_margins(const struct mirror* mirror, const char* now)
{
    const size_t end = mirror->start + mirror->length;
    if (memcmp(now, mirror->snapshot, mirror->start) != 0 ||
        memcmp(now + end, mirror->snapshot + end, MARGIN) != 0) {
        fail("the library wrote outside a buffer of %zu bytes", mirror->length);
    }
}

void download_changes(struct mirror* mirror)
{
    const char* now = fetch(mirror->block, block_length(mirror));
    check_margins(mirror, now);
    apply_changes(mirror->host, mirror->snapshot + mirror->start, now + mirror->start, mirror->length);
}

void download_part(struct mirror* mirror, char* host, size_t length)
{
    const ptrdiff_t offset = offset_of(mirror, host);
    apply_changes(host, mirror->snapshot + offset, fetch(mirror->block + offset, length), length);
}
