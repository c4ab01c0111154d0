/* Every rank exchanges a message with every other, and prints "RANK SIZE NODE INTERFACE ADDRESS".
 *
 * Arguments, each NAME=VALUE, come into play after that exchange unless they say otherwise:
 *
 *     bytes=N     the size of the messages (1024)
 *     rank=R      the one rank that does any of the following (1)
 *     abort=CODE  calls MPI_Abort
 *     send=R      sends to rank R, which is a fatal error if there is none
 *     exit=CODE   exits without MPI_Finalize
 *     signal=N    raises that signal
 *     run=TEXT    runs that shell command
 *     until=FILE  waits, outside MPI, for that file to exist, after which there is a second exchange
 *     after=CODE  exits with that code after MPI_Finalize
 */
#include <mpi.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank;
static int size;

static const char* argument(char** words, const char* name, const char* fallback)
{
    const size_t length = strlen(name);
    for (words++; *words != NULL; words++) {
        if (strncmp(*words, name, length) == 0 && (*words)[length] == '=') {
            return *words + length + 1;
        }
    }
    return fallback;
}

static const char* variable(const char* name)
{
    const char* value = getenv(name);
    return value != NULL && *value != '\0' ? value : "-";
}

static void exchange(int bytes)
{
    unsigned char* out = malloc(bytes);
    unsigned char* in = malloc(bytes);
    for (int distance = 1; distance < size; distance++) {
        const int to = (rank + distance) % size;
        const int from = (rank + size - distance) % size;
        for (int index = 0; index < bytes; index++) {
            out[index] = (unsigned char)(index % 251 + rank);
        }
        MPI_Sendrecv(out, bytes, MPI_BYTE, to, 0, in, bytes, MPI_BYTE, from, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        for (int index = 0; index < bytes; index++) {
            if (in[index] != (unsigned char)(index % 251 + from)) {
                fprintf(stderr, "byte %d from rank %d is wrong\n", index, from);
                MPI_Abort(MPI_COMM_WORLD, 99);
            }
        }
    }
    free(out);
    free(in);
}

static void misbehave(char** words)
{
    const char* value;
    if ((value = argument(words, "abort", NULL)) != NULL) {
        MPI_Abort(MPI_COMM_WORLD, atoi(value));
    }
    if ((value = argument(words, "send", NULL)) != NULL) {
        MPI_Send(&rank, 1, MPI_INT, atoi(value), 0, MPI_COMM_WORLD);
    }
    if ((value = argument(words, "exit", NULL)) != NULL) {
        exit(atoi(value));
    }
    if ((value = argument(words, "signal", NULL)) != NULL) {
        raise(atoi(value));
    }
    if ((value = argument(words, "run", NULL)) != NULL && system(value) != 0) {
        MPI_Abort(MPI_COMM_WORLD, 98);
    }
    while ((value = argument(words, "until", NULL)) != NULL && access(value, F_OK) != 0) {
        usleep(10000);
    }
}

int main(int count, char** words)
{
    char node[MPI_MAX_PROCESSOR_NAME];
    int length;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Get_processor_name(node, &length);

    const int bytes = atoi(argument(words, "bytes", "1024"));
    const int is_chosen = rank == atoi(argument(words, "rank", "1"));
    exchange(bytes);
    printf("%d %d %s %s %s\n", rank, size, node, variable("MOOR_RANK_IFACE"), variable("MOOR_RANK_ADDR"));
    fflush(stdout);
    if (is_chosen) {
        misbehave(words);
    }
    if (argument(words, "until", NULL) != NULL) {
        exchange(bytes);
    }
    MPI_Finalize();
    return is_chosen ? atoi(argument(words, "after", "0")) : 0;
}
