#include "testsuite/unit/support/simulated_rma.hpp"

#include "testsuite/unit/unit.hpp"

#include <algorithm>
#include <cstring>

namespace moor::unit {
namespace {

using link::AtomicKind;

template <class T>
void update_as(const link::AtomicOp& op, const std::byte* old_value, std::byte* memory)
{
    T value;
    T operand;
    std::memcpy(&value, old_value, sizeof(T));
    std::memcpy(&operand, &op.operand, sizeof(T));
    using enum AtomicKind::Operator;
    const AtomicKind::Operator operation = op.kind.operation;
    if (operation == write ||
        (operation == compare_swap && std::memcmp(&op.expected, old_value, sizeof(T)) == 0)) {
        value = operand;
    } else if (operation == min || operation == max) {
        value = operation == min ? std::min(value, operand) : std::max(value, operand);
    } else if (operation == sum) {
        value += operand;
    } else if constexpr (std::is_integral_v<T>) {
        value = operation == logical_and   ? T(value != 0 && operand != 0)
                : operation == logical_or  ? T(value != 0 || operand != 0)
                : operation == logical_xor ? T((value != 0) != (operand != 0))
                : operation == bitwise_and ? T(value & operand)
                : operation == bitwise_or  ? T(value | operand)
                : operation == bitwise_xor ? T(value ^ operand)
                                           : value;
    }
    std::memcpy(memory, &value, sizeof(T));
}

template <class Signed>
void update_integer(const link::AtomicOp& op, const std::byte* old_value, std::byte* memory)
{
    op.kind.type == AtomicKind::Type::signed_integer
        ? update_as<Signed>(op, old_value, memory)
        : update_as<std::make_unsigned_t<Signed>>(op, old_value, memory);
}

void update_element(const link::AtomicOp& op, const std::byte* old_value, std::byte* memory)
{
    const int size = op.kind.size;
    const auto update = op.kind.type == AtomicKind::Type::floating
                            ? (size == 4 ? update_as<float> : update_as<double>)
                        : size == 1 ? update_integer<std::int8_t>
                        : size == 2 ? update_integer<std::int16_t>
                        : size == 4 ? update_integer<std::int32_t>
                                    : update_integer<std::int64_t>;
    update(op, old_value, memory);
}

} // namespace

link::RemoteAddress SimulatedRma::export_memory(Rank rank, const void* name, std::span<std::byte> memory)
{
    for (const auto& [key, region] : regions_) {
        if (region.rank == rank && region.name == name) {
            return {key, 0};
        }
    }
    regions_[next_key_] = {rank, name, memory};
    return {next_key_++, 0};
}

void SimulatedRma::revoke_memory(Rank rank, const void* name)
{
    std::erase_if(regions_,
                  [&](const auto& entry) { return entry.second.rank == rank && entry.second.name == name; });
}

bool SimulatedRma::post(Rank origin, Rank target, const link::RmaOp& op, void* owner)
{
    std::byte* into = op.direction == link::RmaOp::Direction::read ? op.memory.data() : nullptr;
    return add({origin, target, op.remote, {op.memory.begin(), op.memory.end()}, into, owner});
}

bool SimulatedRma::post(Rank origin, Rank target, const link::AtomicOp& op, void* owner)
{
    EXPECT(has_atomic(op.kind));
    return add({origin, target, op.remote, std::vector<std::byte>(op.kind.size),
                reinterpret_cast<std::byte*>(op.old_value), owner, op});
}

bool SimulatedRma::add(Access access)
{
    if (std::ranges::count(accesses_, access.origin, &Access::origin) >= depth_) {
        return false;
    }
    access.delay = next_delay();
    if (std::ranges::count(closed_, access.target) == 0) {
        accesses_.push_back(std::move(access));
    }
    return true;
}

std::byte* SimulatedRma::memory_of(const Access& access) const
{
    const auto region = regions_.find(access.remote.key);
    EXPECT(region != regions_.end() && region->second.rank == access.target);
    EXPECT(access.remote.address + access.data.size() <= region->second.memory.size());
    std::byte* memory = region->second.memory.data() + access.remote.address;
    EXPECT(!access.atomic || reinterpret_cast<std::uintptr_t>(memory) % access.data.size() == 0);
    return memory;
}

// A NIC does one atomic at a time.
void SimulatedRma::advance(Access& access)
{
    if (access.delay > 0) {
        access.delay--;
        return;
    }
    const auto is_writing_there = [&](const Access& other) {
        return other.target == access.target && other.stage == Access::Stage::writing;
    };
    if (access.stage == Access::Stage::writing) {
        update_element(*access.atomic, access.data.data(), memory_of(access));
    } else if (access.stage == Access::Stage::returning ||
               (access.atomic && std::ranges::any_of(accesses_, is_writing_there))) {
        return;
    } else if (access.into != nullptr) {
        std::copy_n(memory_of(access), access.data.size(), access.data.begin());
    } else {
        std::ranges::copy(access.data, memory_of(access));
    }
    access.stage = access.atomic && access.stage == Access::Stage::travelling ? Access::Stage::writing
                                                                              : Access::Stage::returning;
    access.delay = next_delay();
}

bool SimulatedRma::poll(Rank rank, link::Listener& listener)
{
    std::list<Access> finished;
    for (auto next = accesses_.begin(); next != accesses_.end();) {
        const auto access = next++;
        advance(*access);
        if (access->origin == rank && access->owner != nullptr && access->stage == Access::Stage::returning &&
            access->delay == 0) {
            finished.splice(finished.end(), accesses_, access);
        }
    }
    for (const Access& access : finished) {
        if (access.into != nullptr) {
            std::ranges::copy(access.data, access.into);
        }
        listener.on_bulk_done(access.owner, std::ssize(access.data));
    }
    return !finished.empty();
}

void SimulatedRma::close(Rank rank)
{
    closed_.push_back(rank);
    accesses_.remove_if([&](const Access& access) { return access.target == rank; });
    for (Access& access : accesses_) {
        access.owner = access.origin == rank ? nullptr : access.owner;
    }
    std::erase_if(regions_, [&](const auto& entry) { return entry.second.rank == rank; });
}

} // namespace moor::unit
