// costs SIZE...: prints, for each size, a line of JSON with what one message between two ranks costs both.
#define _GNU_SOURCE
#include "fabric.h"

#include <mpi.h>

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { WORD = 8, MAX_RUN = 1 << 16 };

static int rank;

// This program's allocator comes before the C library's. It counts the calls of the thread that is in MPI.
static _Thread_local int64_t allocations;

void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* memory, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size)
{
    allocations++;
    return __libc_malloc(size);
}

void* calloc(size_t count, size_t size)
{
    allocations++;
    return __libc_calloc(count, size);
}

void* realloc(void* memory, size_t size)
{
    allocations++;
    return __libc_realloc(memory, size);
}

void* aligned_alloc(size_t alignment, size_t size)
{
    allocations++;
    return __libc_memalign(alignment, size);
}

int posix_memalign(void** memory, size_t alignment, size_t size)
{
    *memory = aligned_alloc(alignment, size);
    return *memory != NULL ? 0 : ENOMEM;
}

static size_t bytes_of_words(const char* start, const char* end, const char* word)
{
    size_t bytes = 0;
    for (; (start = memmem(start, end - start, word, WORD)) != NULL; start += WORD) {
        bytes += WORD;
    }
    return bytes;
}

// Searches the runs of resident pages.
static size_t search_range(char* start, const char* end, const char* word)
{
    const size_t page = getpagesize();
    size_t bytes = 0;
    while (start < end) {
        static unsigned char is_resident[MAX_RUN];
        const size_t pages = (end - start) / page < MAX_RUN ? (end - start) / page : MAX_RUN;
        mincore(start, pages * page, is_resident);
        for (size_t first = 0, last = 0; first < pages; first = ++last) {
            while (last < pages && (is_resident[last] & 1) != 0) {
                last++;
            }
            bytes += bytes_of_words(start + first * page, start + last * page, word);
        }
        start += pages * page;
    }
    return bytes;
}

// A copy leaves the payload somewhere, whatever instructions made it. This counts the bytes of it that lie
// outside the program's buffer and the wire. A short payload may be on the stack merely as a saved register.
static size_t bytes_elsewhere(const char* buffer, size_t size)
{
    size_t bytes = 0;
    FILE* maps = fopen("/proc/self/maps", "r");
    for (char line[4352]; fgets(line, sizeof line, maps) != NULL;) {
        char* start;
        char* end;
        char rights[5];
        sscanf(line, "%p-%p %4s", (void**)&start, (void**)&end, rights);
        if (rights[1] == 'w' && start != buffer && strstr(line, "/strict/wire") == NULL &&
            (size >= 4096 || strstr(line, "[stack]") == NULL)) {
            bytes += search_range(start, end, buffer);
        }
    }
    fclose(maps);
    return bytes;
}

// The payload repeats a word that no earlier one had.
static void write_payload(volatile char* buffer, size_t size, int serial)
{
    for (size_t index = 0; index < size && index < WORD; index++) {
        buffer[index] = (char)(0x81 + 13 * index + serial);
    }
    for (size_t done = WORD; done < size; done *= 2) {
        memcpy((char*)buffer + done, (char*)buffer, done < size - done ? done : size - done);
    }
}

// The receive is posted first.
static double count_copies(char* buffer, int size, int serial)
{
    if (rank == 0) {
        write_payload(buffer, size, serial);
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(buffer, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Request request;
        MPI_Irecv(buffer, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return size < WORD ? 0 : (double)bytes_elsewhere(buffer, size) / size;
}

static void ping_pong(char* buffer, int size, int rounds)
{
    for (int turn = 0; turn < 2 * rounds; turn++) {
        if (turn % 2 == rank) {
            MPI_Send(buffer, size, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(buffer, size, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
}

static void print_costs(int size, int serial)
{
    // A shared mapping is never merged with its neighbours, and each size's has new addresses.
    char* buffer = mmap(NULL, size + 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const int rounds = size <= 1 << 16 ? 100 : size <= 1 << 20 ? 10 : 1;
    const struct strict_counters cold = counted();
    ping_pong(buffer, size, 1);
    const int64_t first_registrations = counted().registrations - cold.registrations;
    ping_pong(buffer, size, 3 * rounds);

    const struct strict_counters before = counted();
    const int64_t allocations_before = allocations;
    ping_pong(buffer, size, rounds);
    const int64_t allocated = allocations - allocations_before;
    const struct strict_counters after = counted();
    ping_pong(NULL, 0, 1); // or rank 1's next message could arrive in time to be counted

    const double messages = 2.0 * rounds;
    double costs[] = {
        (double)(allocated - (after.allocations - before.allocations)) / messages,
        (double)first_registrations,
        (double)(after.registrations - before.registrations) / messages,
        (double)(after.messages - before.messages) / messages,
        (double)(after.message_bytes - before.message_bytes) / messages,
        rank == 0 ? (double)(after.crossings - before.crossings) / messages : 0,
        (double)(after.writes - before.writes) / messages,
        count_copies(buffer, size, serial),
    };
    MPI_Allreduce(MPI_IN_PLACE, costs, sizeof costs / sizeof *costs, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("{\"size\": %d, \"allocations\": %g, \"first_registrations\": %g, \"registrations\": %g, "
               "\"messages\": %g, \"bytes\": %.10g, \"crossings\": %g, \"writes\": %g, \"copies\": %g}\n",
               size, costs[0], costs[1], costs[2], costs[3], costs[4], costs[5], costs[6], costs[7]);
    }
}

int main(int argc, char** argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    ping_pong(NULL, 0, 100); // connects, and sets up whatever is kept for a busy peer
    for (int index = 1; index < argc; index++) {
        print_costs((int)strtol(argv[index], NULL, 10), index);
    }
    return MPI_Finalize();
}
