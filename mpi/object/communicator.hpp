// A communicator: its core (comm::Comm), and what the program has attached to it.
#pragma once

#include "mpi/object/attributes.hpp"
#include "mpi/object/info.hpp"
#include "mpi/object/session.hpp"
#include "mpi/object/topology.hpp"

namespace moor::runtime {
class JobWatch;
}

namespace moor::mpi {

class Communicator final : public ErrorTarget {
public:
    using Handle = MPI_Comm;
    static constexpr Handle null_handle = MPI_COMM_NULL;
    static constexpr int error_class = MPI_ERR_COMM;
    static constexpr const char* noun = "communicator";
    static void define_predefined();

    Communicator(comm::Comm members, Errhandler& first_errhandler, Session* origin);

    // A new communicator that inherits this one's error handler, session and job watches.
    Ref<Communicator> derive(comm::Comm members) const;

    Rank rank() const { return core.rank(); }
    Rank size() const { return core.size(); }
    bool is_inter() const { return core.is_inter(); }

    // Point-to-point ranks are the remote group's, which in an intracommunicator is the local one.
    Rank remote_size() const { return core.remote_size(); }
    PeerId peer(Rank rank) const { return core.peer(rank); }

    // The context of point-to-point messages. Other traffic uses its subcontexts.
    const engine::Context& context() const { return core.context(); }

    // Each throws if the communicator is of the other kind. `argument` is its name in the call.
    void require_intra(const char* argument = "comm") const;
    void require_inter(const char* argument = "comm") const;

    // Takes the hints that it knows from `info`, which may be null, and keeps the others as they were.
    void set_hints(const Info* info);
    void set_hint(std::string_view key, std::string_view value);
    Ref<Info> hints() const;

    comm::Comm core;
    Ref<const Topology> topology; // may be null
    std::string name;
    Attributes attributes;
    Ref<Session> session;       // that it derives from; null for MPI_Init
    Ref<AttachedBuffer> buffer; // for buffered sends; a new communicator has none
    std::vector<std::shared_ptr<runtime::JobWatch>> job_watches; // to the jobs that it was connected with

private:
    void call_back(const Errhandler::Function& function, int& code) override
    {
        call_with_handle(*this, function, code);
    }

    Ref<Info> hints_; // null while they are all at their defaults
};

// `local` includes this process. `remote` is null except for an intercommunicator.
comm::Comm make_core(engine::Context context, Ref<const comm::Group> local,
                     Ref<const comm::Group> remote = nullptr);

// Registers a core that has no Communicator yet, so that a hang report can name the ranks that it waits for.
class TracedComm {
public:
    explicit TracedComm(const comm::Comm& core);
    TracedComm(const TracedComm&) = delete;
    ~TracedComm();

private:
    const comm::Comm& core_;
};

// Make and end MPI_COMM_WORLD and MPI_COMM_SELF, for MPI_Init and MPI_Finalize.
void open_world_communicators();
void close_world_communicators();

} // namespace moor::mpi
