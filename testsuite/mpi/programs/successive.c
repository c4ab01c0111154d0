/* "serve FILE" keeps a communicator that each of two clients has made, and prints what arrives on each.
 * "call FILE RANK" is a client, in which that rank connects, makes the communicator, and sends its number. */
#define _GNU_SOURCE
#include <mpi.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A duplicate's context comes from its rank 0, which is the client. */
static MPI_Comm made_by_client(MPI_Comm link, int is_server)
{
    MPI_Comm merged;
    MPI_Comm copy;
    MPI_Intercomm_merge(link, is_server, &merged);
    MPI_Comm_dup(merged, &copy);
    MPI_Comm_free(&merged);
    return copy;
}

/* Both messages have come before either is received, and the later one is asked for first. */
static void serve(const char* file)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm kept[2];
    MPI_Open_port(MPI_INFO_NULL, port);
    if (symlink(port, file) != 0) {
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    for (int client = 0; client < 2; client++) {
        MPI_Comm link;
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &link);
        kept[client] = made_by_client(link, 1);
        MPI_Comm_disconnect(&link);
    }
    for (int client = 1, number; client >= 0; client--) {
        MPI_Recv(&number, 1, MPI_INT, 0, 0, kept[client], MPI_STATUS_IGNORE);
        printf("client %d sent %d\n", client, number);
        MPI_Comm_free(&kept[client]);
    }
}

static void call(const char* file, int number)
{
    char port[MPI_MAX_PORT_NAME] = "";
    for (int tries = 0; readlink(file, port, sizeof port - 1) < 0 && tries < 6000; tries++) {
        usleep(10000);
    }
    MPI_Comm link;
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &link);
    MPI_Comm comm = made_by_client(link, 0);
    MPI_Send(&number, 1, MPI_INT, 1, 0, comm);
    MPI_Comm_free(&comm);
    MPI_Comm_disconnect(&link);
}

int main(int count, char** words)
{
    int rank;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (strcmp(words[1], "serve") == 0) {
        serve(words[2]);
    } else if (rank == atoi(words[3])) {
        call(words[2], rank);
    }
    return MPI_Finalize();
}
