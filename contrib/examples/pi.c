// Computes pi as the integral of 4 / (1 + x^2) from 0 to 1, and shows where each rank ran.
#include <mpi.h>

#include <stdio.h>
#include <stdlib.h>

enum { intervals = 10000000, line_size = 400 };

// Moor's plugin sets these for each task.
static const char* variable_or(const char* name, const char* fallback)
{
    const char* value = getenv(name);
    return value != NULL ? value : fallback;
}

static void show_ranks(int rank, int size)
{
    char node[MPI_MAX_PROCESSOR_NAME];
    int length = 0;
    MPI_Get_processor_name(node, &length);

    char line[line_size];
    snprintf(line, sizeof line, "%4d  %-12s  %-10s  %s", rank, node, variable_or("MOOR_RANK_IFACE", "-"),
             variable_or("MOOR_RANK_ADDR", "-"));
    char(*lines)[line_size] = calloc(rank == 0 ? size : 1, line_size);
    MPI_Gather(line, line_size, MPI_CHAR, lines, line_size, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("rank  %-12s  %-10s  %s\n", "node", "interface", "address");
        for (int other = 0; other < size; other++) {
            puts(lines[other]);
        }
    }
    free(lines);
}

int main(int argc, char** argv)
{
    int rank = 0;
    int size = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    show_ranks(rank, size);

    double part = 0;
    for (int interval = rank; interval < intervals; interval += size) {
        const double x = (interval + 0.5) / intervals;
        part += 4 / (1 + x * x) / intervals;
    }
    double pi = 0;
    MPI_Reduce(&part, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("pi is about %.10f\n", pi);
    }
    MPI_Finalize();
    return 0;
}
