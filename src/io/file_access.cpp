// Reading and writing a file, alone or together.
#include "io/direct.hpp"
#include "io/fault.hpp"
#include "io/two_phase.hpp"

#include <algorithm>

namespace moor::io {
namespace {

Claim claim_of(const Access& access, const Batch& batch, const DeferredError& trouble)
{
    const View& view = access.view();
    Claim claim;
    claim.is_write = access.direction() == Direction::write ? 1 : 0;
    claim.has_more = access.has_more() ? 1 : 0;
    claim.has_failed = trouble ? 1 : 0;
    if (const Bytes size = batch.data.size; size != 0) {
        claim.ascends = view.ascends(batch.first, size) ? 1 : 0;
        claim.start = view.position_of(batch.first);
        claim.end = claim.ascends != 0 ? view.position_of(batch.first + size - 1) + 1 : INT64_MAX;
        claim.run_length = std::min(size, view.run_length());
    }
    return claim;
}

class UnderWay {
public:
    explicit UnderWay(long& count) : count_(++count) {}
    UnderWay(const UnderWay&) = delete;
    UnderWay& operator=(const UnderWay&) = delete;
    ~UnderWay() { count_--; }

private:
    long& count_;
};

} // namespace

void File::move_alone(Access& access, const Batch& batch, bool may_unlock, DeferredError& trouble)
{
    const bool is_locked = locks_accesses();
    Bytes moved = 0;
    unlocked_if(may_unlock, trouble, [&] {
        moved = move_directly(storage_, access.direction(), access.view(), batch, is_locked);
    });
    trouble.attempt([&] { access.end_batch(moved); });
}

void File::access_independent(Access& access)
{
    while (access.has_more()) {
        DeferredError trouble;
        move_alone(access, access.begin_batch(batch_limit()), true, trouble);
        trouble.rethrow();
    }
}

// In atomic mode each rank's access must happen as a whole, so nothing is aggregated.
coll::Task File::access_collective(coll::Exchange& exchange, Access& access, DeferredError& trouble)
{
    const UnderWay under_way(accesses_under_way_);
    if (team_.size() > 1 && !is_atomic_ && hints_.buffering != Hints::Buffering::never) {
        const coll::Task moving = move_together(exchange, access, trouble);
        co_await moving;
    } else {
        while (!trouble && access.has_more()) {
            Batch batch;
            trouble.attempt([&] { batch = access.begin_batch(batch_limit()); });
            move_alone(access, batch, exchange.is_blocking(), trouble);
        }
    }
    const coll::Task sharing = trouble.share(exchange);
    co_await sharing;
}

coll::Task File::move_together(coll::Exchange& exchange, Access& access, DeferredError& trouble)
{
    std::vector<Claim> claims(team_.size());
    const coll::Blocks all(datatype::plain_bytes(claims.data(), sizeof(Claim)), sizeof(Claim));
    const coll::Buffer own = all[team_.rank()];
    do {
        Batch batch;
        trouble.attempt([&] { batch = access.begin_batch(batch_limit()); });
        claims[team_.rank()] = claim_of(access, batch, trouble);
        const coll::Task claiming = coll::allgather(exchange, own, all);
        co_await claiming;
        if (exchange.has_failed() || std::ranges::any_of(claims, &Claim::has_failed)) {
            co_return;
        }
        if (std::ranges::any_of(claims, &Claim::is_write) && !std::ranges::all_of(claims, &Claim::is_write)) {
            trouble.attempt([] { refuse(Fault::Kind::not_same, "some ranks read while others write"); });
            co_return;
        }

        const std::optional<Bytes> chunk = choose_chunk(claims, hints_);
        if (!chunk) {
            move_alone(access, batch, exchange.is_blocking(), trouble);
            continue;
        }
        if (access.direction() == Direction::read && batch.data.size != 0) {
            trouble.attempt([&] {
                batch.data.size =
                    access.view().offset_at(storage_.size(), batch.first, batch.first + batch.data.size) -
                    batch.first;
            });
        }
        TwoPhase phases(*this, exchange, access, batch, *chunk, trouble);
        const coll::Task running = phases.run();
        co_await running;
        trouble.attempt([&] { access.end_batch(batch.data.size); });
    } while (std::ranges::any_of(claims, &Claim::has_more));
}

} // namespace moor::io
