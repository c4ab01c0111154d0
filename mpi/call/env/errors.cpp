// Error handlers, classes and strings.
#include "mpi/generated/errors.hpp"

#include "mpi/object/file.hpp"
#include "mpi/object/window.hpp"

namespace moor::mpi {
namespace {

template <class Function>
Ref<Errhandler> create_errhandler(Function* function, Errhandler::Suits suits)
{
    return make_ref<Errhandler>(reinterpret_cast<Errhandler::Plain*>(function), suits);
}

void pass_to_errhandler(ErrorTarget& target, const char* call, int code)
{
    target.call_errhandler(code, fmt::format("{}: {}", call, string_of(code).value_or("no such error code")));
}

template <class T>
T known(std::optional<T> answer, int code)
{
    if (!answer) {
        reject(MPI_ERR_ARG, "errorcode is {}, which is not an error code", code);
    }
    return *std::move(answer);
}

} // namespace

void call::comm_create_errhandler(MPI_Comm_errhandler_function* comm_errhandler_fn,
                                  Ref<Errhandler>& errhandler)
{
    errhandler = create_errhandler(comm_errhandler_fn, Errhandler::Suits::communicator);
}

void call::comm_set_errhandler(Communicator& comm, Errhandler& errhandler)
{
    errhandler.require(Errhandler::Suits::communicator);
    errhandler.note_use();
    comm.errhandler = &errhandler;
}

void call::comm_get_errhandler(Communicator& comm, Ref<Errhandler>& errhandler)
{
    errhandler = comm.errhandler;
}

void call::comm_call_errhandler(Communicator& comm, int errorcode)
{
    pass_to_errhandler(comm, "MPI_Comm_call_errhandler", errorcode);
}

void call::session_create_errhandler(MPI_Session_errhandler_function* session_errhandler_fn,
                                     Ref<Errhandler>& errhandler)
{
    errhandler = create_errhandler(session_errhandler_fn, Errhandler::Suits::session);
}

void call::session_set_errhandler(Session& session, Errhandler& errhandler)
{
    errhandler.require(Errhandler::Suits::session);
    session.errhandler = &errhandler;
}

void call::session_get_errhandler(Session& session, Ref<Errhandler>& errhandler)
{
    errhandler = session.errhandler;
}

void call::session_call_errhandler(Session& session, int errorcode)
{
    pass_to_errhandler(session, "MPI_Session_call_errhandler", errorcode);
}

void call::win_create_errhandler(MPI_Win_errhandler_function* win_errhandler_fn, Ref<Errhandler>& errhandler)
{
    errhandler = create_errhandler(win_errhandler_fn, Errhandler::Suits::window);
}

void call::win_set_errhandler(Window& win, Errhandler& errhandler)
{
    errhandler.require(Errhandler::Suits::window);
    errhandler.note_use();
    win.errhandler = &errhandler;
}

void call::win_get_errhandler(Window& win, Ref<Errhandler>& errhandler)
{
    errhandler = win.errhandler;
}

void call::win_call_errhandler(Window& win, int errorcode)
{
    pass_to_errhandler(win, "MPI_Win_call_errhandler", errorcode);
}

void call::file_create_errhandler(MPI_File_errhandler_function* file_errhandler_fn,
                                  Ref<Errhandler>& errhandler)
{
    errhandler = create_errhandler(file_errhandler_fn, Errhandler::Suits::file);
}

void call::file_set_errhandler(File* file, Errhandler& errhandler)
{
    errhandler.require(Errhandler::Suits::file);
    error_target_of(file).errhandler = &errhandler;
}

void call::file_get_errhandler(File* file, Ref<Errhandler>& errhandler)
{
    errhandler = error_target_of(file).errhandler;
}

void call::file_call_errhandler(File* fh, int errorcode)
{
    pass_to_errhandler(error_target_of(fh), "MPI_File_call_errhandler", errorcode);
}

void call::errhandler_free(Errhandler&) {}

void call::error_class(int errorcode, int& errorclass)
{
    errorclass = known(class_of(errorcode), errorcode);
}

void call::error_string(int errorcode, char* string, int& resultlen)
{
    resultlen = copy_text(known(string_of(errorcode), errorcode), string, MPI_MAX_ERROR_STRING);
}

void call::add_error_class(int& errorclass)
{
    errorclass = mpi::add_error_class();
}

void call::add_error_code(int errorclass, int& errorcode)
{
    errorcode = mpi::add_error_code(errorclass);
}

} // namespace moor::mpi
