// A communicator: its groups, and the context that keeps its messages apart.
#pragma once

#include "engine/envelope.hpp"
#include "engine/group.hpp"
#include "mpi/object/attributes.hpp"
#include "mpi/object/session.hpp"

namespace moor::mpi {

class Communicator final : public ErrorTarget {
public:
    using Handle = MPI_Comm;
    static constexpr Handle null_handle = MPI_COMM_NULL;
    static constexpr int error_class = MPI_ERR_COMM;
    static constexpr const char* noun = "communicator";
    static void define_predefined();

    Communicator(engine::Context context, Ref<const engine::Group> group, Rank rank,
                 Errhandler& first_errhandler);

    Rank rank() const { return rank_; }
    Rank size() const { return local_->size(); }
    bool is_inter() const { return local_.get() != remote_.get(); }

    // Point-to-point ranks are the remote group's, which in an intracommunicator is the local one.
    Rank remote_size() const { return remote_->size(); }
    PeerId peer(Rank rank) const { return remote_->peer(rank); }

    // Lane 0 is for the program's own messages, and the last lane for partitioned ones.
    const engine::Context& context() const { return context_; }

    Attributes attributes;
    Ref<Session> session;       // that it derives from; null for MPI_Init
    Ref<AttachedBuffer> buffer; // for buffered sends; a new communicator has none

private:
    void call_back(Errhandler::Function* function, int code) override
    {
        call_with_handle(*this, function, code);
    }

    engine::Context context_;
    Rank rank_;
    Ref<const engine::Group> local_;
    Ref<const engine::Group> remote_;
};

// Make and end MPI_COMM_WORLD and MPI_COMM_SELF, for MPI_Init and MPI_Finalize.
void open_world_communicators();
void close_world_communicators();

} // namespace moor::mpi
