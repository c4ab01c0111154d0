// Has MPICH's libmpicxx pass each kind of C++ callback to the C library. It needs MPICH's mpi.h to compile.
#include <mpi.h>

#include <cassert>
#include <cstdio>

namespace {

int state;
int values[2];
int deletions;
int comm_errors;
int window_errors;
int file_errors;

void add(const void* in, void* in_and_out, int length, const MPI::Datatype& type)
{
    assert(type == MPI::INT && length == 1);
    *static_cast<int*>(in_and_out) += *static_cast<const int*>(in);
}

int copy_as_next(const MPI::Comm& comm, int, void* extra_state, void* value, void* copied, bool& is_wanted)
{
    assert(comm == MPI::COMM_WORLD && extra_state == &state);
    *static_cast<int**>(copied) = static_cast<int*>(value) + 1;
    is_wanted = true;
    return MPI_SUCCESS;
}

int count_deletion(MPI::Comm& comm, int, void* value, void* extra_state)
{
    assert(comm.Get_size() == 2 && value == &values[1 - deletions] && extra_state == &state);
    deletions++;
    return MPI_SUCCESS;
}

void on_comm_error(MPI::Comm& comm, int* code, ...)
{
    comm_errors += comm == MPI::COMM_WORLD && MPI::Get_error_class(*code) == MPI_ERR_RANK ? 1 : 0;
}

void on_window_error(MPI::Win& window, int* code, ...)
{
    window_errors += window.Get_group().Get_size() == 2 && *code == MPI_ERR_DISP ? 1 : 0;
}

void on_file_error(MPI::File& file, int* code, ...)
{
    file_errors += file.Get_amode() == MPI_MODE_RDONLY && *code == MPI_ERR_IO ? 1 : 0;
}

void use_operator()
{
    const int mine = MPI::COMM_WORLD.Get_rank() + 20;
    int total = 0;
    MPI::Op op;
    op.Init(add, true);
    MPI::COMM_WORLD.Allreduce(&mine, &total, 1, MPI::INT, op);
    op.Free();
    assert(total == 41);
}

void use_attribute()
{
    int keyval = MPI::Comm::Create_keyval(copy_as_next, count_deletion, &state);
    MPI::COMM_WORLD.Set_attr(keyval, values);
    MPI::Intracomm copy = MPI::COMM_WORLD.Dup();
    int* copied = nullptr;
    assert(copy.Get_attr(keyval, &copied) && copied == &values[1]);
    copy.Free();
    MPI::COMM_WORLD.Delete_attr(keyval);
    MPI::Comm::Free_keyval(keyval);
    assert(deletions == 2);
}

void use_handlers(const char* existing_file)
{
    MPI::Win window = MPI::Win::Create(values, sizeof values, 1, MPI::INFO_NULL, MPI::COMM_WORLD);
    window.Set_errhandler(MPI::Win::Create_errhandler(on_window_error));
    window.Call_errhandler(MPI_ERR_DISP);
    window.Free();

    MPI::File file = MPI::File::Open(MPI::COMM_WORLD, existing_file, MPI_MODE_RDONLY, MPI::INFO_NULL);
    file.Set_errhandler(MPI::File::Create_errhandler(on_file_error));
    file.Call_errhandler(MPI_ERR_IO);
    file.Close();

    MPI::COMM_WORLD.Set_errhandler(MPI::Comm::Create_errhandler(on_comm_error));
    MPI_Send(values, 1, MPI_INT, 2, 0, MPI_COMM_WORLD);
    assert(comm_errors == 1 && window_errors == 1 && file_errors == 1);
}

} // namespace

int main(int count, char** words)
{
    MPI::Init(count, words);
    use_operator();
    use_attribute();
    use_handlers(words[0]);
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length = 0;
    MPI_Get_library_version(version, &length);
    if (MPI::COMM_WORLD.Get_rank() == 0) {
        std::printf("all called %s\n", version);
    }
    MPI::Finalize();
}
