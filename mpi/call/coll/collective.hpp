// Runs a collective algorithm for an MPI call, in the call's form: blocking, nonblocking or persistent.
#pragma once

#include "coll/pending.hpp"
#include "mpi/call/data.hpp"

namespace moor::mpi {

[[noreturn, gnu::cold]] void reject_mismatch(const coll::Mismatch& mismatch);

inline void check_outcome(const std::optional<coll::Mismatch>& mismatch)
{
    if (mismatch) [[unlikely]] {
        reject_mismatch(*mismatch);
    }
}

// A nonblocking or persistent collective. The request that owns it keeps the communicator alive.
template <class Algorithm, class... Arguments>
class CollectiveOperation : public Operation {
public:
    CollectiveOperation(comm::Comm& core, coll::Exchange::Mode mode, Algorithm algorithm,
                        Arguments... arguments)
        : pending_(core, mode, algorithm, std::move(arguments)...)
    {
    }

    void start() override { pending_.start(); }
    bool is_done() const override { return pending_.is_done(); }
    void report(MPI_Status&) override { check_outcome(pending_.mismatch()); }

private:
    coll::Pending<Algorithm, Arguments...> pending_;
};

template <class Algorithm, class... Arguments>
[[gnu::noinline]] void submit_collective(const CallMode& call_mode, Communicator& comm, Algorithm algorithm,
                                         Arguments... arguments)
{
    using Mode = coll::Exchange::Mode;
    const Mode mode = call_mode.is_persistent() ? Mode::persistent : Mode::nonblocking;
    call_mode.submit(comm, std::make_unique<CollectiveOperation<Algorithm, Arguments...>>(
                               comm.core, mode, algorithm, std::move(arguments)...));
}

// Check every argument first: a call that is refused takes no tag, so the program can make it again.
template <class Algorithm, class... Arguments>
[[gnu::always_inline]] inline void perform(const CallMode& call_mode, Communicator& comm, Algorithm algorithm,
                                           Arguments&&... arguments)
{
    if (call_mode.is_blocking()) [[likely]] {
        check_outcome(coll::run(comm.core, algorithm, arguments...));
    } else {
        submit_collective(call_mode, comm, algorithm, std::forward<Arguments>(arguments)...);
    }
}

// Runs a collective to its end, as a step of another call.
template <class Algorithm, class... Arguments>
void perform_now(comm::Comm& core, Algorithm algorithm, const Arguments&... arguments)
{
    check_outcome(coll::run(core, algorithm, arguments...));
}

// Allocates the context of a new communicator. Disjoint communicators may share it. Collective over `core`.
engine::Context agree_on_context(comm::Comm& core);

template <class T>
datatype::Buffer bytes_of(const T& value)
{
    static_assert(std::has_unique_object_representations_v<T>, "padding would be sent uninitialized");
    return datatype::plain_bytes(&value, sizeof value);
}

template <class T>
datatype::Buffer bytes_of(const std::vector<T>& values)
{
    static_assert(std::has_unique_object_representations_v<T>, "padding would be sent uninitialized");
    return datatype::plain_bytes(values.data(), values.size() * sizeof(T));
}

// One block for each element.
template <class T>
coll::Blocks blocks_of(const std::vector<T>& values)
{
    return {bytes_of(values.front()), sizeof(T)};
}

// A rank's role in a rooted collective.
struct Role {
    Role(const Communicator& comm, Rank given)
        : is_root(comm.is_inter() ? given == MPI_ROOT : given == comm.rank()),
          is_member(given >= 0),
          root(is_member ? given : coll::this_root)
    {
    }

    bool is_root;
    bool is_member; // has data to send to the root, or to get from it
    Rank root;      // in the form that src/coll takes
};

// Whether the argument is MPI_IN_PLACE, which only an intracommunicator allows.
template <class Argument>
bool is_in_place(const Argument& argument, const Communicator& comm)
{
    return argument.is_in_place() && !comm.is_inter();
}

[[noreturn, gnu::cold]] void reject_alias();

// Rejects aliased buffers, but only where they are certain to overlap.
inline void require_apart(const datatype::Buffer& outgoing, const datatype::Buffer& incoming)
{
    if (outgoing.address == incoming.address && outgoing.layout == incoming.layout && outgoing.size != 0 &&
        incoming.size != 0) [[unlikely]] {
        reject_alias();
    }
}

} // namespace moor::mpi
