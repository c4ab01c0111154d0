// A file's life and its settings.
#include "io/file.hpp"

#include "coll/pending.hpp"
#include "engine/engine.hpp"
#include "io/fault.hpp"

#include <fcntl.h>
#include <unistd.h>

namespace moor::io {

// Only rank 0 may create it. On a node that does not see the same folder, opening then fails, where creating
// would split the data between two files.
File::File(comm::Comm team, const OpenArgs& opening)
    : team_(std::move(team)), storage_(opening.path), is_deleted_on_close_(opening.is_deleted_on_close)
{
    run_collectively(team_, [&] {
        if (team_.rank() == 0) {
            path_to_delete_ = is_deleted_on_close_ ? absolute_path(opening.path) : "";
            storage_.open(opening.flags, opening.permissions);
        }
    });
    Hints hints = opening.hints;
    run_collectively(team_, [&] {
        if (team_.rank() != 0) {
            storage_.open(opening.flags & ~(O_CREAT | O_EXCL), 0);
        }
        pointer_ = opening.starts_at_end ? storage_.size() : 0;
        hints.striping_unit = hints.striping_unit != 0 ? hints.striping_unit : storage_.block_size();
    });
    set_hints(hints);
    shared_pointer_.open(pointer_);
}

void File::close()
{
    await_accesses();
    DeferredError flushing;
    DeferredError closing;
    unlocked_if(true, flushing, [&] {
        if (!is_deleted_on_close_) {
            storage_.flush();
        }
    });
    closing.attempt([&] { storage_.close(); });
    flushing.attempt([&] { closing.rethrow(); });

    coll::run(team_, coll::barrier);
    shared_pointer_.close();
    if (!path_to_delete_.empty()) {
        flushing.attempt([&] {
            if (unlink(path_to_delete_.c_str()) != 0 && errno != ENOENT) {
                refuse_system(errno, "delete", path_to_delete_);
            }
        });
    }
    flushing.settle(team_);
}

// A nonblocking collective one reads the settings as it goes, and all ranks must find the same.
void File::await_accesses()
{
    team_.engine().wait_until([&] { return accesses_under_way_ == 0; });
}

void File::set_view(View view)
{
    view_ = std::move(view);
    pointer_ = 0;
    shared_pointer_.set(0);
    coll::run(team_, coll::barrier);
}

void File::set_hints(Hints hints)
{
    await_accesses();
    coll::run(team_, coll::broadcast, datatype::plain_bytes(&hints, sizeof hints), 0);
    if (aggregators_.empty() || hints.aggregators != hints_.aggregators) {
        std::vector<NodeId> nodes(team_.size());
        for (Rank rank = 0; rank < team_.size(); rank++) {
            nodes[rank] = team_.engine().node_of(team_.peer(rank));
        }
        aggregators_ = choose_aggregators(nodes, hints.aggregators);
    }
    hints_ = hints;
    hints_.aggregators = std::ssize(aggregators_);
}

void File::set_atomic(bool is_atomic)
{
    await_accesses();
    require_same(team_, "flag", is_atomic ? 1 : 0);
    is_atomic_ = is_atomic;
}

// Rank 0 takes the step for all.
static void change_size(comm::Comm& team, Bytes size, auto step)
{
    require_same(team, "size", size);
    DeferredError trouble;
    if (team.rank() == 0) {
        unlocked_if(true, trouble, step);
    }
    trouble.settle(team);
}

void File::resize(Bytes size)
{
    change_size(team_, size, [&] { storage_.resize(size); });
}

void File::preallocate(Bytes size)
{
    change_size(team_, size, [&] { storage_.reserve(size); });
}

void File::sync()
{
    await_accesses();
    DeferredError trouble;
    unlocked_if(true, trouble, [&] { storage_.flush(); });
    trouble.settle(team_);
}

// The first unit that starts after the last byte.
Count File::end() const
{
    const Bytes offset = view_.offset_at(storage_.size(), 0, view_.capacity());
    return offset / view_.etype_size() + (offset % view_.etype_size() != 0 ? 1 : 0);
}

} // namespace moor::io
