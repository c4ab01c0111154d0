// An open file: the runtime's, and what the program may ask about it besides.
#pragma once

#include "io/file.hpp"
#include "mpi/object/communicator.hpp"
#include "mpi/object/representation.hpp"

namespace moor::mpi {

class File final : public ErrorTarget {
public:
    using Handle = MPI_File;
    static constexpr Handle null_handle = MPI_FILE_NULL;
    static constexpr int error_class = MPI_ERR_FILE;
    static constexpr const char* noun = "file";
    static void define_predefined() {}

    // Collective.
    File(comm::Comm team, const io::OpenArgs& opening, int mode, Session* origin);

    // They throw unless the file was opened so.
    void require_permission(io::Direction direction);
    void require_random_access();

    // A split collective does its work when it begins, and keeps the result for its end.
    struct Split {
        std::string_view call;
        Bytes moved;
    };

    io::File core;
    const int amode;
    Ref<Datatype> etype = find<Datatype>(MPI_BYTE);
    Ref<Datatype> filetype = etype;
    const Representation* representation = &Representation::named("native");
    std::optional<Split> split;
    Ref<Session> session;

private:
    void call_back(const Errhandler::Function& function, int& code) override
    {
        call_with_handle(*this, function, code);
    }
};

// For null, what stands for MPI_FILE_NULL. Its handler gets the errors that concern no open file, and is
// the first of each new one.
ErrorTarget& error_target_of(File* file);

// Like `blame`.
[[gnu::cold]] ErrorTarget* blame_file(MPI_File handle);
[[gnu::cold]] ErrorTarget* blame_file(const MPI_File* handle);

// `hints`, changed as `info` asks. That may be null, and values that make no sense are ignored.
io::Hints read_hints(const Info* info, io::Hints hints);
Ref<Info> describe_hints(const io::Hints& hints);

} // namespace moor::mpi
