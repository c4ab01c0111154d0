/* The ranks spawn two copies of this program, and all add up how many they are.
 *
 * Each process prints "parent|child NODE TOTAL LIBMPI LIBFABRIC": the last two are the files that it has
 * loaded.
 */
#include <mpi.h>

#include <stdio.h>
#include <string.h>

static void print_loaded(const char* name)
{
    char line[4096];
    const char* path = " -";
    FILE* maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps) != NULL) {
        if (strstr(line, name) != NULL) {
            line[strcspn(line, "\n")] = '\0';
            path = strrchr(line, ' ');
            break;
        }
    }
    fputs(path, stdout);
    fclose(maps);
}

int main(int count, char** words)
{
    MPI_Comm others;
    MPI_Init(&count, &words);
    MPI_Comm_get_parent(&others);
    const int is_child = others != MPI_COMM_NULL;
    if (!is_child) {
        MPI_Comm_spawn(words[0], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others,
                       MPI_ERRCODES_IGNORE);
    }

    MPI_Comm all;
    int total = 1;
    MPI_Intercomm_merge(others, is_child, &all);
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, all);

    char node[MPI_MAX_PROCESSOR_NAME];
    int length;
    MPI_Get_processor_name(node, &length);
    printf("%s %s %d", is_child ? "child" : "parent", node, total);
    print_loaded("/libmpi.so");
    print_loaded("/libfabric.so");
    printf("\n");
    fflush(stdout);

    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&others);
    return MPI_Finalize();
}
