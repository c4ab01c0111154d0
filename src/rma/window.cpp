// Creating and closing a window, and the slow paths of its operations.
#include "rma/window.hpp"

#include "datatype/host_copy.hpp"
#include "datatype/walk.hpp"
#include "engine/engine.hpp"
#include "rma/fault.hpp"

#include <cstring>

namespace moor::rma {
namespace {

void swap_if_equal(std::byte* target, const void* value, const void* expected, void* old_value, Bytes size)
{
    const bool is_equal = std::memcmp(target, expected, size) == 0;
    std::memmove(old_value, target, size);
    if (is_equal) {
        std::memmove(target, value, size);
    }
}

// The memory of the contiguous element at `position` in a buffer's packed stream.
Buffer element_at(const Buffer& stream, Bytes position, Bytes size)
{
    Bytes offset = position;
    if (!stream.is_plain()) {
        datatype::for_each_run(*stream.layout, position, size,
                               [&](const datatype::Span& run) { offset = run.offset; });
    }
    return datatype::plain_bytes(datatype::displace(stream.address, offset), size);
}

} // namespace

Window::Window(comm::Comm comm, const WindowArgs& args)
    : comm_(std::move(comm)), flavour_(args.flavour), target_states_(comm_.size())
{
    WindowMemory created = create_window(comm_, args);
    memory_ = std::move(created.memory);
    segments_ = std::move(created.segments);

    const Segment& own = segments_[comm_.rank()];
    regions_ = RegionSet(own.base);
    if (flavour_ != Flavour::dynamic) {
        regions_.attach(0, own.size);
    }
    if (std::ranges::all_of(segments_, &Segment::locks)) {
        return;
    }
    const std::span exposed(own.base, is_for_nic(args) ? own.size : 0);
    if (created.nic_use != NicUse::none) {
        nic_ = std::make_unique<NicAtomics>(comm_, messages_);
        own.locks->epoch.suspend(); // before any rank can learn that the NIC is in use, and then give it up
        const NicUse use = nic_->exchange_keys(created.nic_use, &regions_, exposed);
        if (use == NicUse::none) {
            nic_.reset();
            own.locks->epoch.resume(0);
        } else {
            nic_locks_ = std::make_unique<NicLocks>(*nic_);
        }
        if (use == NicUse::accumulates) {
            nic_accumulates_ = std::make_unique<NicAccumulates>(*nic_, origin_);
        }
    }
    target_.emplace(messages_, regions_, exposed, *own.locks);
    if (nic_) {
        nic_->watch_paths([this] { return nic_locks_->holdings(); },
                          [this, locks = own.locks](std::int32_t holders) {
                              locks->epoch.resume(holders);
                              target_->grant_locks();
                          });
    }
}

void Window::close()
{
    // No call waits for a lock_changed, or for most unlocks. They must be on their way before the barrier, or
    // they would find their target closed.
    comm_.engine().wait_until([&] {
        return messages_.pending_copies() == 0 && !origin_.has_pending_unlocks() &&
               (!nic_ || nic_->is_idle());
    });
    barrier(comm_);
    if (nic_) {
        nic_->close();
    }
    if (target_) {
        target_->close();
    }
    comm_.engine().wait_until([&] { return messages_.pending() == 0; });
}

void Window::stop_using_nic()
{
    if (nic_) {
        nic_->end_watch();
    }
}

void Window::set_ordered(bool is_ordered)
{
    if (nic_accumulates_) {
        nic_accumulates_->set_ordered(is_ordered);
    }
}

void Window::check_range(const TargetBuffer& to, bool has_overflowed) const
{
    if (to.size() == 0) {
        return;
    }
    const Segment& segment = segments_[to.rank];
    const Bytes last_item = (to.count - 1) * to.layout.extent();
    const Bytes low = to.layout.true_lower_bound() + std::min<Bytes>(last_item, 0);
    const Bytes high = to.layout.true_upper_bound() + std::max<Bytes>(last_item, 0);
    Bytes first = 0;
    Bytes last = 0;
    if (has_overflowed || __builtin_add_overflow(to.displacement * segment.disp_unit, low, &first) ||
        __builtin_add_overflow(to.displacement * segment.disp_unit, high, &last)) {
        throw_fault(Fault::Kind::range, "target_disp is {}, which lies outside any window", to.displacement);
    }

    if (flavour_ != Flavour::dynamic) {
        if (first < 0 || last > segment.size) {
            throw_fault(Fault::Kind::range,
                        "the access covers bytes {} to {} of rank {}'s window, which has {}", first, last - 1,
                        to.rank, segment.size);
        }
    } else if (is_direct(to.rank) && !regions_.contains(first, last - first)) {
        datatype::for_each_run(to.layout, 0, to.size(), [&](const datatype::Span& run) {
            if (!regions_.contains(to.displacement + run.offset, run.size)) {
                throw_fault(Fault::Kind::range,
                            "the {} bytes at {:#x} lie outside the memory that rank {} has attached",
                            run.size, to.displacement + run.offset, to.rank);
            }
        });
    }
}

// The NIC takes one element at a time. An element that it does not take goes to the CPU, as do all other
// accumulates to that element.
void Window::accumulate_by_nic(const TargetRange& range, const AccumulateOp& op, const Buffer& operand,
                               const Buffer* old_values, CompletionCounter* counter)
{
    if (range.size == 0) {
        return;
    }
    if (!nic_accumulates_->takes(op.element)) {
        accumulate_by_cpu(range, op, operand, old_values, (range.size - 1) / range.layout.size() + 1,
                          counter);
        return;
    }
    if (datatype::has_device_memory(operand) ||
        (old_values != nullptr && datatype::has_device_memory(*old_values))) {
        accumulate_from_host(range, op, operand, old_values, counter);
        return;
    }
    const datatype::Layout& element = layout_of(op.element);
    const Bytes size = element.size();
    const Bytes updated = op.has_operand() ? operand.size : 0;
    Bytes position = 0;
    datatype::for_each_run(range.layout, 0, range.size, [&](const datatype::Span& run) {
        for (Bytes done = 0; done < run.size; done += size, position += size) {
            const TargetRange one = {range.rank, range.offset + run.offset + done, element, size};
            const AccumulateOp update = {position < updated ? op.operation : datatype::Operation::no_op,
                                         op.element};
            std::uint64_t value = 0;
            if (update.has_operand()) {
                std::memcpy(&value, element_at(operand, position, size).address, size);
            }
            const Buffer old_value =
                old_values != nullptr ? element_at(*old_values, position, size) : Buffer();
            if (!nic_accumulates_->try_accumulate(one, update, value, old_value.address, counter)) {
                accumulate_by_cpu(one, update, datatype::plain_bytes(&value, size),
                                  old_values != nullptr ? &old_value : nullptr, 1, counter);
            }
        }
    });
}

// The NIC's operands and results are in host memory. The old values are waited for.
void Window::accumulate_from_host(const TargetRange& range, const AccumulateOp& op, const Buffer& operand,
                                  const Buffer* old_values, CompletionCounter* counter)
{
    std::vector<std::byte> memory(2 * range.size);
    const Buffer own_operand = datatype::plain_bytes(memory.data(), op.has_operand() ? operand.size : 0);
    const Buffer own_old_values = datatype::plain_bytes(memory.data() + range.size, range.size);
    datatype::copy(own_operand, operand, own_operand.size);
    accumulate_by_nic(range, op, own_operand, old_values != nullptr ? &own_old_values : nullptr, counter);
    if (old_values != nullptr) {
        origin_.complete(range.rank, Completion::local);
        datatype::copy(*old_values, own_old_values, range.size);
    }
}

void Window::compare_and_swap(const void* value, const void* expected, void* old_value,
                              const TargetBuffer& to)
{
    const TargetRange range = check_access(to, to.size());
    if (memory::may_have_driver() && (memory::is_on_device(value) || memory::is_on_device(expected) ||
                                      memory::is_on_device(old_value))) [[unlikely]] {
        compare_and_swap_from_host(value, expected, old_value, to);
        return;
    }
    if (nic_accumulates_ && nic_accumulates_->takes(to.layout.element()) &&
        nic_accumulates_->try_compare_and_swap(range, value, expected, old_value)) [[unlikely]] {
        return;
    }
    if (!is_direct(to.rank)) {
        origin_.compare_and_swap(range, value, expected, old_value);
        return;
    }
    const Buffer target = memory_at(range, 1);
    const std::lock_guard guard(segments_[to.rank].locks->accumulate);
    if (target.is_plain()) [[likely]] {
        swap_if_equal(target.address, value, expected, old_value, range.size);
    } else {
        const datatype::HostCopy copy(target.address, range.size);
        swap_if_equal(copy.load(), value, expected, old_value, range.size);
        copy.store();
    }
}

// The old value is waited for.
void Window::compare_and_swap_from_host(const void* value, const void* expected, void* old_value,
                                        const TargetBuffer& to)
{
    const datatype::HostCopy own_value(value, to.size());
    const datatype::HostCopy own_expected(expected, to.size());
    const datatype::HostCopy own_old_value(old_value, to.size());
    compare_and_swap(own_value.load(), own_expected.load(), own_old_value.load(), to);
    origin_.complete(to.rank, Completion::local);
    own_old_value.store();
}

void Window::poll()
{
    comm_.engine().poll();
}

void Window::complete_remotely(Rank rank, Completion completion)
{
    origin_.complete(rank, completion);
    origin_.check_errors();
}

} // namespace moor::rma
