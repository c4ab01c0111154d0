// Opening and closing a file, and changing its settings.
#include "io/file.hpp"

#include "coll/pending.hpp"
#include "engine/engine.hpp"
#include "io/fault.hpp"

#include <fcntl.h>
#include <unistd.h>

namespace moor::io {

// Only rank 0 may create the file. On a node that does not see the same folder, the open then fails. Creating
// it there would split the data between two files.
File::File(comm::Comm comm, const OpenArgs& args)
    : comm_(std::move(comm)), storage_(args.path), is_deleted_on_close_(args.is_deleted_on_close)
{
    run_collectively(comm_, [&] {
        if (comm_.rank() == 0) {
            path_to_delete_ = is_deleted_on_close_ ? absolute_path(args.path) : "";
            storage_.open(args.flags, args.permissions);
        }
    });
    Hints hints = args.hints;
    run_collectively(comm_, [&] {
        if (comm_.rank() != 0) {
            storage_.open(args.flags & ~(O_CREAT | O_EXCL), 0);
        }
        individual_pointer_ = args.starts_at_end ? storage_.size() : 0;
        hints.striping_unit = hints.striping_unit != 0 ? hints.striping_unit : storage_.block_size();
    });
    set_hints(hints);
    shared_pointer_.open(individual_pointer_);
}

void File::close()
{
    wait_for_accesses();
    DeferredError flushing;
    DeferredError closing;
    attempt_unlocked_if(true, flushing, [&] {
        if (!is_deleted_on_close_) {
            storage_.flush();
        }
    });
    closing.attempt([&] { storage_.close(); });
    flushing.attempt([&] { closing.rethrow(); });

    coll::run(comm_, coll::barrier);
    shared_pointer_.close();
    if (!path_to_delete_.empty()) {
        flushing.attempt([&] {
            if (unlink(path_to_delete_.c_str()) != 0 && errno != ENOENT) {
                throw_system_error(errno, "delete", path_to_delete_);
            }
        });
    }
    flushing.share_and_rethrow(comm_);
}

// A nonblocking collective access reads the settings while it runs, and all ranks must see the same values.
void File::wait_for_accesses()
{
    comm_.engine().wait_until([&] { return active_accesses_ == 0; });
}

void File::set_view(View view)
{
    view_ = std::move(view);
    individual_pointer_ = 0;
    shared_pointer_.set(0);
    coll::run(comm_, coll::barrier);
}

void File::set_hints(Hints hints)
{
    wait_for_accesses();
    coll::run(comm_, coll::broadcast, datatype::plain_bytes(&hints, sizeof hints), 0);
    if (aggregators_.empty() || hints.aggregators != hints_.aggregators) {
        std::vector<NodeId> nodes(comm_.size());
        for (Rank rank = 0; rank < comm_.size(); rank++) {
            nodes[rank] = comm_.engine().node_of(comm_.peer(rank));
        }
        aggregators_ = choose_aggregators(nodes, hints.aggregators);
    }
    hints_ = hints;
    hints_.aggregators = std::ssize(aggregators_);
}

void File::set_atomic(bool is_atomic)
{
    wait_for_accesses();
    require_same(comm_, "flag", is_atomic ? 1 : 0);
    is_atomic_ = is_atomic;
}

// Rank 0 changes the size for all ranks.
static void change_size(comm::Comm& comm, Bytes size, auto action)
{
    require_same(comm, "size", size);
    DeferredError error;
    if (comm.rank() == 0) {
        attempt_unlocked_if(true, error, action);
    }
    error.share_and_rethrow(comm);
}

void File::resize(Bytes size)
{
    change_size(comm_, size, [&] { storage_.resize(size); });
}

void File::preallocate(Bytes size)
{
    change_size(comm_, size, [&] { storage_.preallocate(size); });
}

void File::sync()
{
    wait_for_accesses();
    DeferredError error;
    attempt_unlocked_if(true, error, [&] { storage_.flush(); });
    error.share_and_rethrow(comm_);
}

// The first etype that starts after the file's last byte.
Count File::end() const
{
    const Bytes offset = view_.offset_at(storage_.size(), 0, view_.capacity());
    return offset / view_.etype_size() + (offset % view_.etype_size() != 0 ? 1 : 0);
}

} // namespace moor::io
