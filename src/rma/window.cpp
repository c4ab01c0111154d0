// Creating and closing a window, and the slow paths of its operations.
#include "rma/window.hpp"

#include "datatype/walk.hpp"
#include "engine/engine.hpp"
#include "engine/progress_thread.hpp"
#include "rma/fault.hpp"

namespace moor::rma {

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
    engine::acquire_progress_thread(comm_.engine());
    target_.emplace(messages_, regions_, std::span(own.base, flavour_ == Flavour::dynamic ? 0 : own.size),
                    *own.locks);
}

void Window::close()
{
    // lock_changed has no reply. If flow control has deferred one, it must leave before the barrier, or it
    // would find its Target closed.
    comm_.engine().wait_until([&] { return messages_.pending_copies() == 0; });
    barrier(comm_);
    if (target_) {
        target_->close();
    }
    comm_.engine().wait_until([&] { return messages_.pending() == 0; });
    if (target_) {
        engine::release_progress_thread();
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

void Window::compare_and_swap(const void* value, const void* expected, void* old_value,
                              const TargetBuffer& to)
{
    const TargetRange range = check_access(to, to.size());
    if (!is_direct(to.rank)) {
        origin_.compare_and_swap(range, value, expected, old_value);
        return;
    }
    std::byte* memory = memory_at(to, range).address;
    const std::lock_guard guard(segments_[to.rank].locks->accumulate);
    const bool is_equal = std::memcmp(memory, expected, range.size) == 0;
    std::memmove(old_value, memory, range.size);
    if (is_equal) {
        std::memmove(memory, value, range.size);
    }
}

void Window::poll()
{
    comm_.engine().poll();
}

void Window::complete_remotely(Rank rank, Completion completion)
{
    origin_.complete(rank, completion);
    origin_.check_range_errors();
}

} // namespace moor::rma
