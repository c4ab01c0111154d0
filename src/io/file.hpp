// A file that the ranks of a team have open. doc/files.md says what it guarantees.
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
    // Both are collective. It may be destroyed only after `close`, which closes it even if it fails.
    File(comm::Comm team, const OpenArgs& opening);
    void close();

    comm::Comm& comm() { return team_; }
    Storage& storage() { return storage_; }
    const View& view() const { return view_; }
    const Hints& hints() const { return hints_; }
    const std::vector<Rank>& aggregators() const { return aggregators_; }
    bool is_atomic() const { return is_atomic_; }
    bool locks_accesses() const { return is_atomic_ || storage_.needs_locks(); }

    // All these are collective. Of the hints, rank 0's count. A new view puts both pointers at its start.
    void set_view(View view);
    void set_hints(Hints hints);
    void set_atomic(bool is_atomic);
    void resize(Bytes size);
    void preallocate(Bytes size);
    void sync();

    // In the view's units: where the file ends, and the two pointers.
    Count end() const;
    Count& individual_pointer() { return pointer_; }
    SharedPointer& shared_pointer() { return shared_pointer_; }

    void access_independent(Access& access);

    // A rank that has trouble already takes part all the same. In the end, all have it or none has.
    coll::Task access_collective(coll::Exchange& exchange, Access& access, DeferredError& trouble);

private:
    Bytes batch_limit() const { return is_atomic_ ? INT64_MAX : hints_.buffer_size; }
    void move_alone(Access& access, const Batch& batch, bool may_unlock, DeferredError& trouble);
    coll::Task move_together(coll::Exchange& exchange, Access& access, DeferredError& trouble);
    void await_accesses();

    comm::Comm team_;
    Storage storage_;
    bool is_deleted_on_close_;
    std::string path_to_delete_; // only at rank 0
    View view_;
    Count pointer_ = 0;
    SharedPointer shared_pointer_{team_};
    Hints hints_;
    std::vector<Rank> aggregators_;
    bool is_atomic_ = false;
    long accesses_under_way_ = 0;
};

// Attempts a step that touches nothing of the library's. Other threads come in meanwhile if `may_unlock`,
// which it may not within the engine's progress.
template <class Step>
void unlocked_if(bool may_unlock, DeferredError& trouble, Step step)
{
    if (may_unlock) {
        engine::library_lock.without([&] { trouble.attempt(step); });
    } else {
        trouble.attempt(step);
    }
}

} // namespace moor::io
