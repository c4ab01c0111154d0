/* For programs that run checked rounds under rails.py: `PROGRAM NAME REST [WORD...]`.
 *
 * Rank 0 adds a byte to the file NAME.rounds after each round. Ranks rest for REST milliseconds between
 * rounds, and stop once NAME.stop exists. A WORD is a KEY or a KEY=VALUE; words=N sets a message's length.
 */
#pragma once

#include <mpi.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef unsigned long word;

static const word poison = 0xdeadbeef;
static char** command;
static int rank;
static int size;
static int length; /* of a message, in words */
static long round_number;
static double longest_round;

static inline void expect(int holds, const char* what)
{
    if (!holds) {
        fprintf(stderr, "rank %d, round %ld: %s is wrong\n", rank, round_number, what);
        MPI_Abort(MPI_COMM_WORLD, 99);
    }
}

/* Gives the key's value, an empty text if it has none, or null if the key is absent. */
static inline const char* option(const char* key)
{
    const size_t end = strlen(key);
    for (char** text = command + 3; *text != NULL; text++) {
        if (strncmp(*text, key, end) == 0 && ((*text)[end] == '=' || (*text)[end] == '\0')) {
            return *text + end + ((*text)[end] == '=');
        }
    }
    return NULL;
}

static inline void begin(int count, char** words)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    expect(count >= 3, "the command");
    command = words;
    length = option("words") != NULL ? atoi(option("words")) : 1;
}

static inline const char* file_of(const char* suffix)
{
    static char path[256];
    snprintf(path, sizeof path, "%s.%s", command[1], suffix);
    return path;
}

static inline int has_file(const char* suffix)
{
    return access(file_of(suffix), F_OK) == 0;
}

static inline void end_round(double began)
{
    const double taken = MPI_Wtime() - began;
    longest_round = taken > longest_round ? taken : longest_round;
    round_number++;
    if (rank == 0) {
        FILE* rounds = fopen(file_of("rounds"), "a");
        expect(rounds != NULL && fputc('.', rounds) != EOF && fclose(rounds) == 0, "the file of rounds");
    }
    usleep(1000 * atoi(command[2]));
}

/* Differs for each round and sender. */
static inline word key_of(int sender)
{
    return round_number * size + sender + 1;
}

static inline void fill(word* words, int count, word key)
{
    for (int index = 0; index < count; index++) {
        words[index] = key + index * key;
    }
}

static inline int holds(const word* words, int count, word key)
{
    word differences = 0;
    for (int index = 0; index < count; index++) {
        differences |= words[index] ^ (key + index * key);
    }
    return differences == 0;
}

static inline word* new_buffer(void)
{
    word* words = malloc(length * sizeof *words);
    expect(words != NULL, "an allocation");
    fill(words, length, poison);
    return words;
}

/* A window has a counter, and then room for a message. Only one rank may visit each target. */
enum { counter_place, message_place };

static inline MPI_Win new_window(MPI_Comm comm, word** own)
{
    MPI_Win win;
    MPI_Win_allocate((message_place + length) * sizeof(word), sizeof(word), MPI_INFO_NULL, comm, own, &win);
    (*own)[counter_place] = 0;
    MPI_Barrier(comm);
    return win;
}

/* Stores a message, fetches it again, and counts the visit, which shows an access that is repeated. */
static inline void visit(MPI_Win win, int target, word* buffer)
{
    const word one = 1;
    word visits = poison;
    fill(buffer, length, key_of(rank));
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
    MPI_Put(buffer, length, MPI_UNSIGNED_LONG, target, message_place, length, MPI_UNSIGNED_LONG, win);
    MPI_Win_flush(target, win);
    fill(buffer, length, poison);
    MPI_Get(buffer, length, MPI_UNSIGNED_LONG, target, message_place, length, MPI_UNSIGNED_LONG, win);
    MPI_Fetch_and_op(&one, &visits, MPI_UNSIGNED_LONG, target, counter_place, MPI_SUM, win);
    MPI_Win_unlock(target, win);
    expect(holds(buffer, length, key_of(rank)), "what was put and got");
    expect(visits == (word)round_number, "the count of visits");
}
