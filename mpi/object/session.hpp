// A session: a client of MPI that is independent of MPI_Init and of other sessions.
#pragma once

#include "mpi/object/attached_buffer.hpp"
#include "mpi/object/errhandler.hpp"

namespace moor::mpi {

class Session final : public ErrorTarget {
public:
    using Handle = MPI_Session;
    static constexpr Handle null_handle = MPI_SESSION_NULL;
    static constexpr int error_class = MPI_ERR_SESSION;
    static constexpr const char* noun = "session";
    static void define_predefined() {}

    Session(Errhandler& first_errhandler, int level, std::string kinds)
        : ErrorTarget(first_errhandler), thread_level(level), memory_kinds(std::move(kinds))
    {
    }

    const int thread_level;
    const std::string memory_kinds; // see grant_memory_kinds
    Ref<AttachedBuffer> buffer;

private:
    void call_back(const Errhandler::Function& function, int& code) override
    {
        call_with_handle(*this, function, code);
    }
};

} // namespace moor::mpi
