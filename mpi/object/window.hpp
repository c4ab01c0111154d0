// A window: its core (rma::Window), and what the program has attached to it.
#pragma once

#include "mpi/object/communicator.hpp"
#include "rma/window.hpp"

namespace moor::mpi {

bool is_hinted(const Info* info, std::string_view key);

class Window final : public ErrorTarget {
public:
    using Handle = MPI_Win;
    static constexpr Handle null_handle = MPI_WIN_NULL;
    static constexpr int error_class = MPI_ERR_WIN;
    static constexpr const char* noun = "window";
    static void define_predefined() {}

    // Both are collective. `info` may be null.
    Window(comm::Comm members, const rma::WindowArgs& args, const Info* info, Session* origin);
    void close();

    // False for MPI_PROC_NULL. Throws for a rank that the window does not have.
    bool is_target(const char* argument, Rank rank) const
    {
        if (static_cast<unsigned>(rank) < static_cast<unsigned>(core.comm().size())) [[likely]] {
            return true;
        }
        if (rank != MPI_PROC_NULL) {
            reject(MPI_ERR_RANK, "{} is {}, but the window has ranks 0 to {}", argument, rank,
                   core.comm().size() - 1);
        }
        return false;
    }

    std::optional<void*> predefined_attribute(int keyval);

    // Takes the hints that it knows from `info`, which may be null, and keeps the others as they were.
    void set_hints(const Info* info);

    rma::Window core;
    std::string name;
    Attributes attributes;
    Ref<Session> session;
    Ref<Info> hints = make_ref<Info>();

private:
    void call_back(const Errhandler::Function& function, int& code) override
    {
        call_with_handle(*this, function, code);
    }

    // The values of the predefined attributes. The program gets their addresses.
    MPI_Aint size_;
    int unit_;
    int flavour_;
    int model_ = MPI_WIN_UNIFIED;
};

} // namespace moor::mpi
