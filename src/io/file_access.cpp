// Independent and collective reads and writes.
#include "io/fault.hpp"
#include "io/independent.hpp"
#include "io/two_phase.hpp"

#include <algorithm>

namespace moor::io {
namespace {

AccessRange range_of(const Access& access, const Batch& batch, const DeferredError& error)
{
    const View& view = access.view();
    AccessRange range;
    range.is_write = access.direction() == Direction::write ? 1 : 0;
    range.has_more = access.has_more() ? 1 : 0;
    range.has_failed = error ? 1 : 0;
    if (const Bytes size = batch.data.size; size != 0) {
        range.ascends = view.ascends(batch.first, size) ? 1 : 0;
        range.start = view.position_of(batch.first);
        range.end = range.ascends != 0 ? view.position_of(batch.first + size - 1) + 1 : INT64_MAX;
        range.run_length = std::min(size, view.run_length());
    }
    return range;
}

class ScopedCount {
public:
    explicit ScopedCount(long& count) : count_(++count) {}
    ScopedCount(const ScopedCount&) = delete;
    ScopedCount& operator=(const ScopedCount&) = delete;
    ~ScopedCount() { count_--; }

private:
    long& count_;
};

} // namespace

void File::transfer_batch(Access& access, const Batch& batch, bool may_unlock, DeferredError& error)
{
    const bool is_locked = locks_accesses();
    Bytes moved = 0;
    attempt_unlocked_if(may_unlock, error, [&] {
        moved = transfer_independently(storage_, access.direction(), access.view(), batch, is_locked);
    });
    error.attempt([&] { access.end_batch(moved); });
}

void File::access_independent(Access& access)
{
    while (access.has_more()) {
        DeferredError error;
        transfer_batch(access, access.begin_batch(batch_limit()), true, error);
        error.rethrow();
    }
}

// In atomic mode each rank's access must happen as a whole, so there is no aggregation.
coll::Task File::access_collective(coll::Exchange& exchange, Access& access, DeferredError& error)
{
    const ScopedCount active(active_accesses_);
    if (comm_.size() > 1 && !is_atomic_ && hints_.buffering != Hints::Buffering::never) {
        const coll::Task transferring = transfer_collectively(exchange, access, error);
        co_await transferring;
    } else {
        while (!error && access.has_more()) {
            Batch batch;
            error.attempt([&] { batch = access.begin_batch(batch_limit()); });
            transfer_batch(access, batch, exchange.is_blocking(), error);
        }
    }
    const coll::Task sharing = error.share(exchange);
    co_await sharing;
}

coll::Task File::transfer_collectively(coll::Exchange& exchange, Access& access, DeferredError& error)
{
    std::vector<AccessRange> ranges(comm_.size());
    const coll::Blocks all(datatype::plain_bytes(ranges.data(), sizeof(AccessRange)), sizeof(AccessRange));
    const coll::Buffer own = all[comm_.rank()];
    do {
        Batch batch;
        error.attempt([&] { batch = access.begin_batch(batch_limit()); });
        ranges[comm_.rank()] = range_of(access, batch, error);
        const coll::Task gathering = coll::allgather(exchange, own, all);
        co_await gathering;
        if (exchange.has_failed() || std::ranges::any_of(ranges, &AccessRange::has_failed)) {
            co_return;
        }
        if (std::ranges::any_of(ranges, &AccessRange::is_write) &&
            !std::ranges::all_of(ranges, &AccessRange::is_write)) {
            error.attempt([] { throw_fault(Fault::Kind::not_same, "some ranks read while others write"); });
            co_return;
        }

        const std::optional<Bytes> chunk = choose_chunk(ranges, hints_);
        if (!chunk) {
            transfer_batch(access, batch, exchange.is_blocking(), error);
            continue;
        }
        if (access.direction() == Direction::read && batch.data.size != 0) {
            error.attempt([&] {
                batch.data.size =
                    access.view().offset_at(storage_.size(), batch.first, batch.first + batch.data.size) -
                    batch.first;
            });
        }
        TwoPhase phases(*this, exchange, access, batch, *chunk, error);
        const coll::Task running = phases.run();
        co_await running;
        error.attempt([&] { access.end_batch(batch.data.size); });
    } while (std::ranges::any_of(ranges, &AccessRange::has_more));
}

} // namespace moor::io
