/* odd_names SCENARIO NAME: gives that name to something, and makes a mistake that Moor reports with it. */
#include <mpi.h>

#include <string.h>

int main(int count, char** words)
{
    MPI_Init(&count, &words);
    const char* scenario = words[1];
    const char* name = words[2];
    int data[2] = {0};
    if (strcmp(scenario, "communicator") == 0) {
        MPI_Comm_set_name(MPI_COMM_WORLD, name);
        MPI_Recv(data, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (strcmp(scenario, "datatype") == 0) {
        MPI_Datatype type;
        MPI_Aint address;
        MPI_Type_set_name(MPI_INT, name);
        MPI_Type_get_contents(MPI_INT, 1, 1, 1, data, &address, &type);
    } else if (strcmp(scenario, "file") == 0) {
        MPI_File file;
        MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
        MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
    } else if (strcmp(scenario, "error") == 0) {
        int code;
        MPI_Add_error_class(&code);
        MPI_Add_error_string(code, name);
        MPI_Comm_call_errhandler(MPI_COMM_WORLD, code);
    } else if (strcmp(scenario, "spawn") == 0) {
        MPI_Comm children;
        MPI_Comm_spawn(name, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children, data);
    }
    MPI_Finalize();
    return 0;
}
