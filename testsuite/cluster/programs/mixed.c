/* mixed NAME [REST]: rounds of small, large and collective traffic, with every byte and the order checked.
 *
 * Rank 0 adds a byte to the file NAME.rounds after each round, and all ranks then rest for REST milliseconds.
 * Once NAME.stop exists, rank 0 prints the longest time that a round has taken. While NAME.hold exists, it
 * then waits. Last, it sends the others small messages, and goes straight into MPI_Finalize.
 */
#include <mpi.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { burst = 12, longest = 1 << 16, most_ranks = 8 };

typedef unsigned long word;

static const word poison = 0xdeadbeef;
static int rank;
static int size;
static long round_number;

static void expect(int holds, const char* what)
{
    if (!holds) {
        fprintf(stderr, "rank %d, round %ld: %s is wrong\n", rank, round_number, what);
        MPI_Abort(MPI_COMM_WORLD, 99);
    }
}

static word key_of(int from, int to, int number)
{
    return ((round_number * most_ranks + from) * most_ranks + to) * burst + number + 1;
}

static int length_of(word key, int number)
{
    return key * 2654435761U % (number % 6 == 1 ? longest : number % 3 == 0 ? 3000 : 20);
}

static void fill(word* words, int count, word key, word step)
{
    for (int index = 0; index < count; index++) {
        words[index] = key + index * step;
    }
}

static int holds(const word* words, int count, word key, word step)
{
    word differences = 0;
    for (int index = 0; index < count; index++) {
        differences |= words[index] ^ (key + index * step);
    }
    return differences == 0;
}

/* A buffer is poisoned as soon as it is given back, so that a late read or write of it shows. */
static void exchange(int to, int from)
{
    static word buffers[2 * burst][longest];
    static int poisoned[2 * burst];
    MPI_Request requests[2 * burst];
    int lengths[2 * burst];
    for (int slot = 0; slot < 2 * burst; slot++) {
        const int number = slot % burst;
        const word key = slot < burst ? key_of(from, rank, number) : key_of(rank, to, number);
        lengths[slot] = length_of(key, number);
        expect(holds(buffers[slot], poisoned[slot], poison, 0), "a buffer that was given back");
        if (slot < burst) {
            MPI_Irecv(buffers[slot], longest, MPI_UNSIGNED_LONG, from, MPI_ANY_TAG, MPI_COMM_WORLD,
                      &requests[slot]);
        } else {
            fill(buffers[slot], lengths[slot], key, key);
            MPI_Isend(buffers[slot], lengths[slot], MPI_UNSIGNED_LONG, to, number, MPI_COMM_WORLD,
                      &requests[slot]);
        }
    }
    for (int left = 2 * burst; left > 0; left--) {
        int slot;
        MPI_Status status;
        MPI_Waitany(2 * burst, requests, &slot, &status);
        if (slot < burst) {
            const word key = key_of(from, rank, slot);
            int count;
            MPI_Get_count(&status, MPI_UNSIGNED_LONG, &count);
            expect(status.MPI_TAG == slot && count == lengths[slot], "the order of messages");
            expect(holds(buffers[slot], count, key, key), "a message");
        }
        fill(buffers[slot], poisoned[slot] = lengths[slot], poison, 0);
    }
}

static void collectives(void)
{
    static word out[longest];
    static word in[longest];
    const int root = round_number % size;
    const int count = length_of(round_number, round_number % 2) + 1;
    fill(out, count, round_number + rank, 1);
    MPI_Allreduce(out, in, count, MPI_UNSIGNED_LONG, MPI_SUM, MPI_COMM_WORLD);
    expect(holds(in, count, round_number * size + size * (size - 1) / 2, size), "a sum");
    MPI_Bcast(out, count, MPI_UNSIGNED_LONG, root, MPI_COMM_WORLD);
    expect(holds(out, count, round_number + root, 1), "a broadcast");

    const int share = count / size;
    fill(out, count, round_number + rank, 1);
    MPI_Alltoall(out, share, MPI_UNSIGNED_LONG, in, share, MPI_UNSIGNED_LONG, MPI_COMM_WORLD);
    for (int from = 0; from < size; from++) {
        expect(holds(in + from * share, share, round_number + from + rank * share, 1), "an all-to-all");
    }
}

static void last_words(void)
{
    for (word number = 0; number < burst; number++) {
        word got = 0;
        for (int to = 1; rank == 0 && to < size; to++) {
            MPI_Send(&number, 1, MPI_UNSIGNED_LONG, to, 0, MPI_COMM_WORLD);
        }
        if (rank != 0) {
            MPI_Recv(&got, 1, MPI_UNSIGNED_LONG, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            expect(got == number, "a last message");
        }
    }
}

static const char* file_of(const char* name, const char* suffix)
{
    static char path[256];
    snprintf(path, sizeof path, "%s.%s", name, suffix);
    return path;
}

int main(int count, char** words)
{
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    expect(count >= 2 && size <= most_ranks, "the command");
    FILE* rounds = rank == 0 ? fopen(file_of(words[1], "rounds"), "w") : NULL;

    double longest_round = 0;
    for (int stop = 0; !stop; round_number++) {
        const double began = MPI_Wtime();
        for (int distance = 1; distance < size; distance++) {
            exchange((rank + distance) % size, (rank + size - distance) % size);
        }
        collectives();
        stop = access(file_of(words[1], "stop"), F_OK) == 0;
        MPI_Allreduce(MPI_IN_PLACE, &stop, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
        if (MPI_Wtime() - began > longest_round) {
            longest_round = MPI_Wtime() - began;
        }
        expect(rank != 0 || write(fileno(rounds), ".", 1) == 1, "the file of rounds");
        usleep(count > 2 ? 1000 * atoi(words[2]) : 0);
    }
    if (rank == 0) {
        printf("%.3f\n", longest_round);
        fflush(stdout);
        while (access(file_of(words[1], "hold"), F_OK) == 0) {
            usleep(10000);
        }
    }
    last_words();
    MPI_Finalize();
    return 0;
}
