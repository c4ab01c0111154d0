/* Jobs that meet through a port, and exchange one number.
 *
 *     rendezvous serve N      prints the name of a port, accepts N clients, and prints the number of each
 *     rendezvous call N PORT  is a client with that number
 *     rendezvous spawn FILE   publishes and prints the name of a port, and spawns a client for each rank.
 * They look the name up, and all stay until the file exists.
 */
#include <mpi.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char port[MPI_MAX_PORT_NAME];
static int rank;

static void open_port(void)
{
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Publish_name("rendezvous", MPI_INFO_NULL, port);
        printf("%s\n", port);
    }
}

static void serve(void)
{
    MPI_Comm client;
    int number = 0;
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &client);
    if (rank == 0) {
        MPI_Recv(&number, 1, MPI_INT, 0, 0, client, MPI_STATUS_IGNORE);
        printf("served %d\n", number);
    }
    MPI_Comm_disconnect(&client);
}

static void call(int number, const char* name)
{
    MPI_Comm server;
    MPI_Comm_connect(name, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &server);
    if (rank == 0) {
        MPI_Send(&number, 1, MPI_INT, 0, 0, server);
    }
    MPI_Comm_disconnect(&server);
}

static void spawn(char** argv)
{
    MPI_Comm relatives;
    int size = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_get_parent(&relatives);
    if (relatives == MPI_COMM_NULL) {
        open_port();
        MPI_Comm_spawn(argv[0], argv + 1, size, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &relatives,
                       MPI_ERRCODES_IGNORE);
        serve();
    } else {
        MPI_Lookup_name("rendezvous", MPI_INFO_NULL, port);
        call(size, port);
    }
    while (access(argv[2], F_OK) != 0) {
        usleep(20000);
    }
    MPI_Barrier(relatives);
    MPI_Comm_disconnect(&relatives);
}

int main(int argc, char** argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (strcmp(argv[1], "serve") == 0) {
        open_port();
        for (int left = atoi(argv[2]); left > 0; left--) {
            serve();
        }
    } else if (strcmp(argv[1], "call") == 0) {
        call(atoi(argv[2]), argv[3]);
    } else {
        spawn(argv);
    }
    return MPI_Finalize();
}
