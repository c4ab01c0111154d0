// A window's life, and what its accesses do off the quick path.
#include "rma/window.hpp"

#include "datatype/walk.hpp"
#include "engine/engine.hpp"
#include "engine/progress_thread.hpp"
#include "rma/fault.hpp"

namespace moor::rma {

Window::Window(comm::Comm team, const WindowArgs& wish)
    : team_(std::move(team)), flavour_(wish.flavour), holds_(team_.size())
{
    Foundation foundation = found_window(team_, wish);
    memory_ = std::move(foundation.memory);
    parts_ = std::move(foundation.parts);

    const Segment& own = parts_[team_.rank()];
    exposure_ = RegionSet(own.base);
    if (flavour_ != Flavour::dynamic) {
        exposure_.attach(0, own.size);
    }
    if (std::ranges::all_of(parts_, &Segment::locks)) {
        return;
    }
    engine::acquire_progress_thread(team_.engine());
    server_.emplace(mail_, exposure_, std::span(own.base, flavour_ == Flavour::dynamic ? 0 : own.size),
                    *own.locks);
}

void Window::close()
{
    // A nudge needs no answer, and one that is withheld would find the server closed.
    team_.engine().wait_until([&] { return mail_.copies() == 0; });
    meet(team_);
    if (server_) {
        server_->close();
    }
    team_.engine().wait_until([&] { return mail_.under_way() == 0; });
    if (server_) {
        engine::release_progress_thread();
    }
}

void Window::check_range(const TargetBuffer& to, bool is_huge) const
{
    if (to.size() == 0) {
        return;
    }
    const Segment& part = parts_[to.rank];
    const Bytes reach = (to.count - 1) * to.layout.extent();
    const Bytes low = to.layout.true_lower_bound() + std::min<Bytes>(reach, 0);
    const Bytes high = to.layout.true_upper_bound() + std::max<Bytes>(reach, 0);
    Bytes first = 0;
    Bytes last = 0;
    if (is_huge || __builtin_add_overflow(to.displacement * part.disp_unit, low, &first) ||
        __builtin_add_overflow(to.displacement * part.disp_unit, high, &last)) {
        refuse(Fault::Kind::range, "target_disp is {}, which lies outside any window", to.displacement);
    }

    if (flavour_ != Flavour::dynamic) {
        if (first < 0 || last > part.size) {
            refuse(Fault::Kind::range, "the access covers bytes {} to {} of rank {}'s window, which has {}",
                   first, last - 1, to.rank, part.size);
        }
    } else if (is_direct(to.rank) && !exposure_.holds(first, last - first)) {
        datatype::for_each_run(to.layout, 0, to.size(), [&](const datatype::Span& run) {
            if (!exposure_.holds(to.displacement + run.offset, run.size)) {
                refuse(Fault::Kind::range,
                       "the {} bytes at {:#x} lie outside the memory that rank {} has attached", run.size,
                       to.displacement + run.offset, to.rank);
            }
        });
    }
}

void Window::compare_and_swap(const void* value, const void* expected, void* old_value,
                              const TargetBuffer& to)
{
    const Place place = admit(to, to.size());
    if (!is_direct(to.rank)) {
        courier_.compare_and_swap(place, value, expected, old_value);
        return;
    }
    std::byte* memory = memory_at(to, place).address;
    const std::lock_guard guard(parts_[to.rank].locks->latch);
    const bool is_equal = std::memcmp(memory, expected, place.size) == 0;
    std::memmove(old_value, memory, place.size);
    if (is_equal) {
        std::memmove(memory, value, place.size);
    }
}

void Window::poll()
{
    team_.engine().poll();
}

void Window::complete_remotely(Rank rank, Completion completion)
{
    courier_.complete(rank, completion);
    courier_.check();
}

} // namespace moor::rma
