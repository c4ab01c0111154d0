#include "link/shm/cells.hpp"

#include <bit>
#include <cstring>

namespace moor::link::shm {
namespace {

constexpr Bytes number_size = sizeof(std::uint32_t);

std::uint32_t number_in(Slot& slot)
{
    std::uint32_t number = 0;
    std::memcpy(&number, slot.bytes(), number_size);
    return number;
}

std::uint64_t bit_of(std::uint32_t number)
{
    return std::uint64_t{1} << number % Segment::cells_per_rank;
}

} // namespace

bool Cells::take_from(int pool)
{
    std::atomic<std::uint64_t>& taken = segment_.rank_header(pool).cells_taken;
    for (std::uint64_t seen = taken.load(std::memory_order_relaxed); seen != UINT64_MAX;) {
        const std::uint32_t number = pool * Segment::cells_per_rank + std::countr_one(seen);
        if (taken.compare_exchange_weak(seen, seen | bit_of(number), std::memory_order_acquire)) {
            held_.push_back(number);
            return true;
        }
    }
    return false;
}

// Tries at most one other rank's pool, so the cost does not grow with the number of ranks.
bool Cells::take_one()
{
    if (take_from(local_rank_) || take_from(next_pool_)) {
        return true;
    }
    next_pool_ = (next_pool_ + 1) % segment_.ranks();
    return false;
}

std::byte* Cells::reserve(RingWriter& ring)
{
    if (credit_ == 0 || ring.reserve(number_size) == nullptr || (held_.empty() && !take_one())) {
        return nullptr;
    }
    return segment_.cell(held_.back());
}

void Cells::publish(RingWriter& ring, std::uint16_t kind, Bytes size)
{
    std::memcpy(ring.reserve(number_size), &held_.back(), number_size);
    held_.pop_back();
    credit_--;
    ring.publish(kind | Slot::in_cell, size, number_size);
}

std::byte* Cells::locate(Slot& slot) const
{
    return (slot.kind & Slot::in_cell) != 0 ? segment_.cell(number_in(slot)) : slot.bytes();
}

Bytes Cells::release(Slot& slot)
{
    add_credit(1);
    if ((slot.kind & Slot::in_cell) == 0) {
        return slot.size;
    }
    if (held_.size() == max_held) {
        const std::uint32_t coldest = held_.front();
        held_.erase(held_.begin());
        RankHeader& owner = segment_.rank_header(static_cast<int>(coldest / Segment::cells_per_rank));
        owner.cells_taken.fetch_and(~bit_of(coldest), std::memory_order_release);
    }
    held_.push_back(number_in(slot));
    return number_size;
}

} // namespace moor::link::shm
