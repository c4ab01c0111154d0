#include "rma/nic_accumulates.hpp"

#include <bit>
#include <cstring>
#include <memory>

namespace moor::rma {
namespace {

using datatype::Element;

std::optional<AtomicKind::Type> atomic_type_of(Element element)
{
    if ((element >= Element::int8 && element <= Element::int64) || element == Element::c_long) {
        return AtomicKind::Type::signed_integer;
    }
    if (element == Element::byte || (element >= Element::uint8 && element <= Element::logical64)) {
        return AtomicKind::Type::unsigned_integer;
    }
    if (element == Element::float32 || element == Element::float64) {
        return AtomicKind::Type::floating;
    }
    return std::nullopt;
}

AtomicKind on_bits(AtomicKind::Operator operation, Bytes size)
{
    return {operation, AtomicKind::Type::unsigned_integer, static_cast<std::uint8_t>(size)};
}

std::optional<AtomicKind> atomic_kind_of(const AccumulateOp& op)
{
    using datatype::Operation;
    using Operator = AtomicKind::Operator;
    if (op.operation == Operation::replace || op.operation == Operation::no_op) {
        return on_bits(op.has_operand() ? Operator::write : Operator::read, op.element_size());
    }
    constexpr std::pair<Operation, Operator> operators[] = {
        {Operation::max, Operator::max},
        {Operation::min, Operator::min},
        {Operation::sum, Operator::sum},
        {Operation::product, Operator::product},
        {Operation::logical_and, Operator::logical_and},
        {Operation::logical_or, Operator::logical_or},
        {Operation::logical_xor, Operator::logical_xor},
        {Operation::bitwise_and, Operator::bitwise_and},
        {Operation::bitwise_or, Operator::bitwise_or},
        {Operation::bitwise_xor, Operator::bitwise_xor},
    };
    const auto type = atomic_type_of(op.element);
    for (const auto& [operation, atomic] : operators) {
        if (type && operation == op.operation) {
            return AtomicKind{atomic, *type, static_cast<std::uint8_t>(op.element_size())};
        }
    }
    return std::nullopt;
}

NicAtomics::Callback store_into(void* memory, Bytes size)
{
    return [=](std::optional<std::uint64_t> value) {
        if (value && memory != nullptr) {
            std::memcpy(memory, &*value, size);
        }
    };
}

Fault interruption_at(Rank target)
{
    return {
        Fault::Kind::interrupted,
        fmt::format(
            "a failover interrupted an atomic operation on rank {}, whose NIC may or may not have done it\n"
            "  try: create the window without moor_nic_atomics=on; its accumulates then survive a failover",
            target)};
}

} // namespace

// A layout may split a pair between its value and its index.
bool NicAccumulates::takes(Element element)
{
    const auto size = static_cast<std::size_t>(layout_of(element).size());
    if (element >= Element::short_int || size > sizeof(std::uint64_t) || !std::has_single_bit(size)) {
        return false;
    }
    if (!nic_.is_active()) {
        nic_.wait_for_handover();
    }
    return nic_.is_active();
}

bool NicAccumulates::is_aligned(const TargetRange& range) const
{
    return nic_.aligned_offset(range.rank, range.offset) % range.size == 0;
}

bool NicAccumulates::try_accumulate(const TargetRange& range, const AccumulateOp& op, std::uint64_t operand,
                                    void* old_value, CompletionCounter* counter)
{
    if (!is_aligned(range)) {
        return false;
    }
    const auto kind = atomic_kind_of(op);
    if (!kind || !nic_.engine().has_atomic(*kind)) {
        return try_by_swapping(range, op, operand, old_value, counter);
    }
    return try_start(range, {*kind, {}, operand}, counter, store_into(old_value, range.size));
}

bool NicAccumulates::try_compare_and_swap(const TargetRange& range, const void* value, const void* expected,
                                          void* old_value)
{
    AtomicOp op = {on_bits(AtomicKind::Operator::compare_swap, range.size)};
    std::memcpy(&op.operand, value, range.size);
    std::memcpy(&op.expected, expected, range.size);
    return is_aligned(range) && try_start(range, op, nullptr, store_into(old_value, range.size));
}

// The first swap guesses that the element is 0. If it fails, it has still fetched the value for the next.
bool NicAccumulates::try_by_swapping(const TargetRange& range, const AccumulateOp& op, std::uint64_t operand,
                                     void* old_value, CompletionCounter* counter)
{
    struct Reply {
        bool has_come = false;
        std::optional<std::uint64_t> found;
    };
    for (std::uint64_t expected = 0;;) {
        AtomicOp swap = {on_bits(AtomicKind::Operator::compare_swap, range.size), {}, expected, expected};
        apply(op, datatype::plain_bytes(&operand, range.size),
              datatype::plain_bytes(&swap.operand, range.size));
        const auto reply = std::make_shared<Reply>();
        if (!try_start(range, swap, counter, [reply](std::optional<std::uint64_t> found) {
                *reply = {true, found};
            })) {
            return false;
        }
        nic_.engine().wait_until([&] { return reply->has_come; });
        if (reply->found.value_or(expected) == expected) {
            store_into(old_value, range.size)(reply->found);
            return true;
        }
        expected = *reply->found;
    }
}

// Providers do not keep reads and writes of one location in order. So an operation waits for the one before.
bool NicAccumulates::try_start(const TargetRange& range, AtomicOp op, CompletionCounter* counter,
                               NicAtomics::Callback callback)
{
    const Rank target = range.rank;
    const Location location = {target, nic_.aligned_offset(target, range.offset) / 8};
    origin_.throttle();
    nic_.engine().wait_until([&] { return !is_ordered_ || !busy_.contains(location); });

    const auto finish = [this, entry = busy_.insert(location),
                         done = origin_.track_unordered(target, counter)] {
        busy_.erase(entry);
        done(1);
    };
    op.remote = nic_.memory_at(target, range.offset);
    const bool has_started = nic_.start(
        target, op, [=, this, callback = std::move(callback)](std::optional<std::uint64_t> old_value) {
            if (!old_value) {
                origin_.record_fault(counter, interruption_at(target));
            }
            callback(old_value);
            finish();
        });
    if (!has_started) {
        finish();
        nic_.wait_for_handover();
    }
    return has_started;
}

} // namespace moor::rma
