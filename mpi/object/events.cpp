#include "mpi/object/events.hpp"

#include "engine/lock.hpp"
#include "util/clock.hpp"

#include <utility>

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

void deliver_pending(MPI_T_event_registration handle, Registration& registration)
{
    if (std::exchange(registration.is_delivering, true)) {
        return;
    }
    while (!registration.pending.empty() && !registration.callbacks.empty()) {
        const Registration::Callback callback = registration.callbacks.begin()->second;
        const MPI_T_event_instance instance =
            lasting<Occurrences>().add(std::move(registration.pending.front()));
        registration.pending.pop_front();
        engine::call_unlocked(callback.function, instance, handle, MPI_T_CB_REQUIRE_NONE, callback.user_data);
        lasting<Occurrences>().remove(instance);
    }
    registration.pending.clear();
    registration.is_delivering = false;
    if (registration.on_free) {
        engine::call_unlocked(std::exchange(registration.on_free, nullptr));
    }
}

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
    std::vector<std::pair<MPI_T_event_registration, Ref<Registration>>> watchers;
    for (const auto& [handle, registration] : lasting<Registrations>().entries) {
        if (registration->event == event && !registration->callbacks.empty()) {
            registration->pending.push_back({elements, ticks_now()});
            watchers.emplace_back(handle, registration);
        }
    }
    for (const auto& [handle, registration] : watchers) {
        deliver_pending(handle, *registration);
    }
}

void free_registration(MPI_T_event_registration handle, MPI_T_event_free_cb_function* on_free,
                       void* user_data)
{
    const Ref<Registration> registration = lasting<Registrations>().at(handle);
    lasting<Registrations>().remove(handle);
    if (on_free != nullptr) {
        registration->on_free = [=] { on_free(handle, MPI_T_CB_REQUIRE_NONE, user_data); };
    }
    deliver_pending(handle, *registration);
}

} // namespace moor::mpi::tool
