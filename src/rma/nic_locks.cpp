#include "rma/nic_locks.hpp"

#include <algorithm>
#include <memory>

namespace moor::rma {
namespace {

enum class Word : std::uint8_t { state, next_ticket, now_serving };

constexpr std::uint64_t one_reader = 1;
constexpr std::uint64_t writer_bit = std::uint64_t{1} << 31;
constexpr std::uint64_t one_queued = std::uint64_t{1} << 32;

// A waiter reads less often the further back it is, and the longer nothing has changed. This keeps thousands
// of them from flooding the target's NIC.
constexpr Duration pause_per_waiter = std::chrono::microseconds(2);
constexpr Duration max_idle_pause = std::chrono::milliseconds(1);
constexpr int idle_pause_fraction = 16;

AtomicOp word_op(AtomicKind::Operator operation, engine::RemoteAddress word, std::uint64_t operand,
                 std::uint64_t expected = 0)
{
    return {{operation, AtomicKind::Type::unsigned_integer, sizeof operand}, word, operand, expected};
}

void start_add(NicAtomics& nic, Rank target, Word word, std::uint64_t amount)
{
    nic.start(target, word_op(AtomicKind::Operator::sum, nic.lock_word(target, std::size_t(word)), amount),
              [](std::optional<std::uint64_t>) {});
}

// One attempt at a lock. Once the NIC is inactive, every step returns at once, with a meaningless value.
class Acquisition {
public:
    Acquisition(NicAtomics& nic, Rank target) : nic_(nic), target_(target) {}

    void as_writer()
    {
        if (run(AtomicKind::Operator::compare_swap, Word::state, writer_bit, 0) == 0) {
            return;
        }
        join_queue(0);
        for (bool is_held = false; !is_held && nic_.is_active();) {
            const std::uint64_t state =
                poll(Word::state, [](std::uint64_t value) { return value % one_queued != 0; });
            is_held = run(AtomicKind::Operator::compare_swap, Word::state, state - one_queued + writer_bit,
                          state) == state;
        }
        start_add(nic_, target_, Word::now_serving, 1);
    }

    void as_reader(LockKind kind)
    {
        std::uint64_t state = add(Word::state, one_reader);
        if (state >= one_queued && kind == LockKind::shared) {
            join_queue(one_reader);
            state = add(Word::state, one_reader - one_queued);
            start_add(nic_, target_, Word::now_serving, 1);
        } else if (state >= one_queued && kind == LockKind::shared_deferred) {
            add(Word::state, -one_reader);
            const Instant deadline = Clock::now() + max_deferral;
            poll(Word::state,
                 [&](std::uint64_t value) { return Clock::now() < deadline ? value / one_queued : 0; });
            state = add(Word::state, one_reader);
        }
        if ((state & writer_bit) != 0) {
            poll(Word::state, [](std::uint64_t value) { return (value & writer_bit) != 0; });
        }
    }

private:
    // Returns at the head of the queue. `counted` is what this rank has added to the state so far.
    void join_queue(std::uint64_t counted)
    {
        add(Word::state, one_queued - counted);
        const std::uint64_t ticket = add(Word::next_ticket, 1);
        poll(Word::now_serving, [&](std::uint64_t value) { return ticket - value; });
    }

    // Reads the word until `count_ahead` finds nobody to wait for, and returns that value.
    template <class CountAhead>
    std::uint64_t poll(Word word, CountAhead count_ahead)
    {
        std::uint64_t last_ahead = 0;
        for (Instant changed_at = {};;) {
            const std::uint64_t value = run(AtomicKind::Operator::read, word, 0);
            const std::uint64_t ahead = count_ahead(value);
            if (ahead == 0 || !nic_.is_active()) {
                return value;
            }
            const Instant now = Clock::now();
            changed_at = std::exchange(last_ahead, ahead) != ahead ? now : changed_at;
            const Instant next_read = now + pause_per_waiter * static_cast<long>(ahead - 1) +
                                      std::min((now - changed_at) / idle_pause_fraction, max_idle_pause);
            nic_.engine().wait_until([&] { return Clock::now() >= next_read; });
        }
    }

    std::uint64_t add(Word word, std::uint64_t amount)
    {
        return run(AtomicKind::Operator::sum, word, amount);
    }

    std::uint64_t run(AtomicKind::Operator operation, Word word, std::uint64_t operand,
                      std::uint64_t expected = 0)
    {
        const auto result = std::make_shared<std::optional<std::uint64_t>>();
        nic_.start(target_, word_op(operation, nic_.lock_word(target_, std::size_t(word)), operand, expected),
                   [result](std::optional<std::uint64_t> old_value) { *result = old_value; });
        nic_.engine().wait_until([&] { return result->has_value() || !nic_.is_active(); });
        return result->value_or(0);
    }

    NicAtomics& nic_;
    Rank target_;
};

} // namespace

// The holdings are fixed from the moment that this member stops. A lock that the NIC grants around then is
// not among them, and does not count. Whatever such an attempt leaves in the words can only keep out the
// members that are still active, until they stop too. So can a lock that is released by the CPU.
bool NicLocks::try_acquire(Rank target, LockKind kind)
{
    if (!nic_.is_active()) {
        return false;
    }
    Acquisition acquisition(nic_, target);
    kind == LockKind::exclusive ? acquisition.as_writer() : acquisition.as_reader(kind);
    if (nic_.is_active()) {
        held_[target] = kind;
    }
    return nic_.is_active();
}

// The lock leaves the holdings first, so it is released even if a repair aborts the operation.
bool NicLocks::try_release(Rank target)
{
    if (!nic_.is_active()) {
        return false;
    }
    const LockKind kind = held_.extract(target).mapped();
    start_add(nic_, target, Word::state, kind == LockKind::exclusive ? -writer_bit : -one_reader);
    return true;
}

Holdings NicLocks::holdings() const
{
    Holdings holdings(nic_.members());
    for (const auto& [target, kind] : held_) {
        holdings[target] = EpochLock::holders_for(kind);
    }
    return holdings;
}

} // namespace moor::rma
