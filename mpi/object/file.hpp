// An open file: its core (io::File), and the state that only MPI's calls need.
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
    File(comm::Comm members, const io::OpenArgs& opening, int mode, const Info* info, Session* origin);

    // Takes the hints that it knows from `info`, which may be null, and keeps the others as they were.
    // Collective.
    void set_hints(const Info* info);
    Ref<Info> hints() const;

    // These throw if the access mode forbids the operation.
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

    std::optional<std::string> asserted_kinds_;
};

// With null, returns the error target of MPI_FILE_NULL. Its handler gets the errors that concern no open
// file, and each new file inherits it.
ErrorTarget& error_target_of(File* file);

// Like `error_target`, for a file argument.
[[gnu::cold]] ErrorTarget* file_error_target(MPI_File handle);
[[gnu::cold]] ErrorTarget* file_error_target(const MPI_File* handle);

// Returns `hints`, updated from `info`, which may be null. Invalid values are ignored.
io::Hints read_hints(const Info* info, io::Hints hints);

} // namespace moor::mpi
