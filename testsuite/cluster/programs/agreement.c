/* Checks, on one communicator, everything for which ranks must choose the same algorithm or path.
 * Its rank 0 prints "right" and the number of ranks on each node. The arguments say how it comes about:
 *
 *     world                    it is MPI_COMM_WORLD
 *     accept FILE              with the job that runs "connect FILE"
 *     spawn NAME=VALUE...      with three children, which get those variables
 *     accept-each FILE COUNT   from groups, with the COUNT ranks that run "connect-each FILE" one by one
 */
#define _GNU_SOURCE
#include <mpi.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_RANKS = 8, LONG = 100000 };

#define EXPECT(condition) ((condition) ? (void)0 : wrong(__LINE__, #condition))

static int rank;
static int size;
static int sent[MOST_RANKS * LONG];
static int received[MOST_RANKS * LONG];

static void wrong(int line, const char* condition)
{
    fprintf(stderr, "wrong at rank %d, line %d: %s\n", rank, line, condition);
    MPI_Abort(MPI_COMM_WORLD, 99);
}

/* From each rank, `count` times the value that `first` and `step` give it. */
static void expect_blocks(const int* blocks, int count, int first, int step)
{
    for (int index = 0; index < size * count; index++) {
        EXPECT(blocks[index] == first + index / count * step);
    }
}

static void check_collectives(MPI_Comm comm, int count)
{
    for (int index = 0; index < size * count; index++) {
        sent[index] = rank + 1;
    }
    MPI_Barrier(comm);
    MPI_Allreduce(sent, received, count, MPI_INT, MPI_SUM, comm);
    EXPECT(received[0] == size * (size + 1) / 2 && received[count - 1] == received[0]);
    MPI_Scan(sent, received, count, MPI_INT, MPI_SUM, comm);
    EXPECT(received[count - 1] == (rank + 1) * (rank + 2) / 2);
    MPI_Reduce_scatter_block(sent, received, count, MPI_INT, MPI_SUM, comm);
    EXPECT(received[count - 1] == size * (size + 1) / 2);
    MPI_Allgather(sent, count, MPI_INT, received, count, MPI_INT, comm);
    expect_blocks(received, count, 1, 1);
    memset(received, 0, sizeof received[0] * size * count);
    MPI_Alltoall(sent, count, MPI_INT, received, count, MPI_INT, comm);
    expect_blocks(received, count, 1, 1);
    MPI_Bcast(sent, count, MPI_INT, size - 1, comm);
    EXPECT(sent[count - 1] == size);
}

/* Each rank puts a block into every part, and adds to the word after the blocks. */
static void check_accesses(MPI_Win window, int* part)
{
    enum { BLOCK = 4000 };
    const int total = size * BLOCK;
    memset(part, 0, sizeof *part * (total + 1));
    for (int index = 0; index < BLOCK; index++) {
        sent[index] = rank + 1;
    }
    MPI_Win_fence(0, window);
    for (int round = 0; round < 2; round++) { /* the provider's RMA starts with the second */
        for (int target = 0; target < size; target++) {
            MPI_Put(sent, BLOCK, MPI_INT, target, (MPI_Aint)rank * BLOCK, BLOCK, MPI_INT, window);
            MPI_Accumulate(sent, 1, MPI_INT, target, total, 1, MPI_INT, MPI_SUM, window);
        }
        MPI_Win_fence(0, window);
    }
    expect_blocks(part, BLOCK, 1, 1);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    for (int target = 0; target < size; target++) {
        int sum = 0;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window);
        MPI_Get(&sum, 1, MPI_INT, target, total, 1, MPI_INT, window);
        MPI_Win_unlock(target, window);
        EXPECT(sum == size * (size + 1));
    }
    MPI_Win_free(&window);
}

static void check_windows(MPI_Comm comm)
{
    int* part;
    MPI_Win window;
    MPI_Win_allocate(LONG * sizeof *part, sizeof *part, MPI_INFO_NULL, comm, &part, &window);
    check_accesses(window, part);
    MPI_Win_create(received, LONG * sizeof *part, sizeof *part, MPI_INFO_NULL, comm, &window);
    check_accesses(window, received);
}

/* The ranks' words alternate, so that aggregators gather them. */
static void check_file(MPI_Comm comm)
{
    enum { WORDS = 3000 };
    MPI_File file;
    MPI_Datatype stripe;
    MPI_Type_create_resized(MPI_INT, 0, size * (MPI_Aint)sizeof(int), &stripe);
    MPI_Type_commit(&stripe);
    MPI_File_open(comm, "agreement.data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    MPI_File_set_view(file, rank * (MPI_Offset)sizeof(int), MPI_INT, stripe, "native", MPI_INFO_NULL);
    for (int index = 0; index < WORDS; index++) {
        sent[index] = index * size + rank;
    }
    MPI_File_write_all(file, sent, WORDS, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_read_all(file, received, size * WORDS, MPI_INT, MPI_STATUS_IGNORE);
    for (int index = 0; index < size * WORDS; index++) {
        EXPECT(received[index] == index);
    }
    MPI_File_close(&file);
    MPI_Type_free(&stripe);
}

/* Gives the number of ranks on this one's node, once they have counted themselves in shared memory. */
static int count_neighbours(MPI_Comm comm)
{
    int count;
    int unit;
    int* words;
    MPI_Aint bytes;
    MPI_Comm node;
    MPI_Win window;
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &count);
    MPI_Win_allocate_shared(sizeof *words, sizeof *words, MPI_INFO_NULL, node, &words, &window);
    *words = count;
    MPI_Win_fence(0, window);
    MPI_Win_shared_query(window, 0, &bytes, &unit, &words);
    for (int index = 0; index < count; index++) {
        EXPECT(words[index] == count);
    }
    MPI_Win_free(&window);
    MPI_Comm_free(&node);
    return count;
}

static void check(MPI_Comm comm)
{
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    EXPECT(size <= MOST_RANKS);
    check_collectives(comm, 1);
    check_collectives(comm, LONG);
    check_windows(comm);
    check_file(comm);
    const int neighbours = count_neighbours(comm);
    MPI_Gather(&neighbours, 1, MPI_INT, received, 1, MPI_INT, 0, comm);
    if (rank == 0) {
        printf("right");
        for (int index = 0; index < size; index++) {
            printf(" %d", received[index]);
        }
        printf("\n");
    }
}

static void check_merged(MPI_Comm inter, int high)
{
    MPI_Comm merged;
    MPI_Intercomm_merge(inter, high, &merged);
    check(merged);
    MPI_Comm_free(&merged);
    MPI_Comm_disconnect(&inter);
}

/* The link appears whole, and the port's name is its target. */
static void open_port(const char* file, char* port)
{
    MPI_Open_port(MPI_INFO_NULL, port);
    EXPECT(symlink(port, file) == 0);
}

static void await_port(const char* file, char* port)
{
    for (int tries = 0; readlink(file, port, MPI_MAX_PORT_NAME - 1) < 0; tries++) {
        EXPECT(tries < 6000);
        usleep(10000);
    }
}

/* Both constructors that take groups. The server is alone in its job, and comes last. */
static void check_from_groups(MPI_Group clients, MPI_Group server, int is_server)
{
    MPI_Group all;
    MPI_Comm comm;
    MPI_Group_union(clients, server, &all);
    MPI_Comm_create_from_group(all, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    check(comm);
    MPI_Comm_free(&comm);
    MPI_Intercomm_create_from_groups(is_server ? server : clients, 0, is_server ? clients : server, 0,
                                     "across", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    check_merged(comm, is_server);
}

static void accept_each(const char* port, int count)
{
    MPI_Comm link;
    MPI_Group own;
    MPI_Group each[MOST_RANKS];
    for (int turn = 0, client; turn < count; turn++) {
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &link);
        MPI_Recv(&client, 1, MPI_INT, 0, 0, link, MPI_STATUS_IGNORE);
        MPI_Comm_remote_group(link, &each[client]);
    }
    for (int client = 1; client < count; client++) {
        MPI_Group_union(each[0], each[client], &each[0]);
    }
    MPI_Comm_group(MPI_COMM_WORLD, &own);
    check_from_groups(each[0], own, 1);
}

static void connect_each(const char* port)
{
    MPI_Comm link;
    MPI_Group own;
    MPI_Group server;
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &link);
    MPI_Send(&rank, 1, MPI_INT, 0, 0, link);
    MPI_Comm_remote_group(link, &server);
    MPI_Comm_group(MPI_COMM_WORLD, &own);
    check_from_groups(own, server, 0);
}

int main(int count, char** words)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm inter;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_get_parent(&inter);
    const char* scene = count > 1 ? words[1] : "world";
    if (strncmp(scene, "accept", strlen("accept")) == 0 && rank == 0) {
        open_port(words[2], port);
    } else if (strncmp(scene, "connect", strlen("connect")) == 0) {
        await_port(words[2], port);
    }

    if (inter != MPI_COMM_NULL) {
        check_merged(inter, 1);
    } else if (strcmp(scene, "accept") == 0) {
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter);
        check_merged(inter, 0);
    } else if (strcmp(scene, "connect") == 0) {
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter);
        check_merged(inter, 1);
    } else if (strcmp(scene, "accept-each") == 0) {
        accept_each(port, atoi(words[3]));
    } else if (strcmp(scene, "connect-each") == 0) {
        connect_each(port);
    } else if (strcmp(scene, "spawn") == 0) {
        for (int index = 2; index < count && rank == 0; index++) {
            putenv(words[index]);
        }
        MPI_Comm_spawn(words[0], MPI_ARGV_NULL, 3, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter,
                       MPI_ERRCODES_IGNORE);
        check_merged(inter, 0);
    } else {
        check(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
