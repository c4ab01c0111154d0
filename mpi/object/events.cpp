#include "mpi/object/events.hpp"

#include "base/clock.hpp"

namespace moor::mpi::tool {
namespace {

constexpr const char* error_elements[] = {"code", "class"};
constexpr const char* commit_elements[] = {"size", "extent", "is_contiguous"};

// In the order of Event.
constexpr EventType event_table[] = {
    {"error",
     "A call has failed, and its error handler is about to run.",
     {"error_elements", error_elements}},
    {"datatype_commit",
     "A datatype has been committed. A contiguous one is sent without packing.",
     {"datatype_commit_elements", commit_elements}},
};

} // namespace

std::span<const EventType> event_types()
{
    return event_table;
}

Count ticks_now()
{
    return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
}

void raise_event(Event event, std::initializer_list<Count> elements)
{
    auto& registrations = lasting<Registrations>().entries;
    if (registrations.empty()) {
        return;
    }

    const MPI_T_event_instance instance = lasting<Occurrences>().add({elements, ticks_now()});
    for (auto next = registrations.begin(); next != registrations.end();) {
        const MPI_T_event_registration handle = next->first;
        if (next->second.event == event && !next->second.callbacks.empty()) {
            const Registration::Callback callback = next->second.callbacks.begin()->second;
            callback.function(instance, handle, MPI_T_CB_REQUIRE_NONE, callback.user_data);
        }
        next = registrations.upper_bound(handle); // the callback may have freed any of them
    }
    lasting<Occurrences>().remove(instance);
}

} // namespace moor::mpi::tool
