// A file that the ranks of a communicator have open. The manual's page on files gives its guarantees.
#pragma once

#include "engine/lock.hpp"
#include "io/access.hpp"
#include "io/aggregation.hpp"
#include "io/agreement.hpp"
#include "io/shared_pointer.hpp"

namespace moor::io {

struct OpenArgs {
    std::string path;
    int flags = 0; // of open(2)
    mode_t permissions = 0666;
    bool starts_at_end = false;
    bool is_deleted_on_close = false;
    Hints hints;
};

// A collective call returns at every rank, and fails at all of them or at none.
class File {
public:
    // The constructor and `close` are collective. Call `close` before destruction. It closes the file even if
    // it throws.
    File(comm::Comm comm, const OpenArgs& args);
    void close();

    comm::Comm& comm() { return comm_; }
    Storage& storage() { return storage_; }
    const View& view() const { return view_; }
    const Hints& hints() const { return hints_; }
    const std::vector<Rank>& aggregators() const { return aggregators_; }
    bool is_atomic() const { return is_atomic_; }
    bool locks_accesses() const { return is_atomic_ || storage_.needs_locks(); }

    // These are collective. Rank 0's hints apply to all ranks. `set_view` resets both file pointers.
    void set_view(View view);
    void set_hints(Hints hints);
    void set_atomic(bool is_atomic);
    void resize(Bytes size);
    void preallocate(Bytes size);
    void sync();

    // The end of the file and the two file pointers, in etypes of the view.
    Count end() const;
    Count& individual_pointer() { return individual_pointer_; }
    SharedPointer& shared_pointer() { return shared_pointer_; }

    void access_independent(Access& access);

    // A rank that already has an error still takes part. Afterwards, all ranks have an error or none has.
    coll::Task access_collective(coll::Exchange& exchange, Access& access, DeferredError& error);

private:
    Bytes batch_limit() const { return is_atomic_ ? INT64_MAX : hints_.buffer_size; }
    void transfer_batch(Access& access, const Batch& batch, bool may_unlock, DeferredError& error);
    coll::Task transfer_collectively(coll::Exchange& exchange, Access& access, DeferredError& error);
    void wait_for_accesses();

    comm::Comm comm_;
    Storage storage_;
    bool is_deleted_on_close_;
    std::string path_to_delete_; // only at rank 0
    View view_;
    Count individual_pointer_ = 0;
    SharedPointer shared_pointer_{comm_};
    Hints hints_;
    std::vector<Rank> aggregators_;
    bool is_atomic_ = false;
    long active_accesses_ = 0;
};

// Attempts an action that uses no library state, and releases the library's lock meanwhile if `may_unlock`.
// That must be false inside the engine's progress.
template <class Action>
void attempt_unlocked_if(bool may_unlock, DeferredError& error, Action action)
{
    if (may_unlock) {
        engine::library_lock.without([&] { error.attempt(action); });
    } else {
        error.attempt(action);
    }
}

} // namespace moor::io
