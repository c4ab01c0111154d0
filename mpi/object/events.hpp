// The events that tools can watch. They are delivered at points where a callback may call MPI, and one at a
// time for each registration. So any callback is safe enough, and no event is ever dropped.
#pragma once

#include "mpi/object/tool_registry.hpp"
#include "util/ref.hpp"

#include <deque>
#include <functional>
#include <initializer_list>
#include <span>
#include <vector>

namespace moor::mpi::tool {

enum class Event { error, datatype_commit };

// Runs the tools' callbacks, so call it only where the program may call back in.
void raise_event(Event event, std::initializer_list<Count> elements);

// Names for the integers from 0 on.
struct Enumeration {
    const char* name;
    std::span<const char* const> items;
};

// Each element is an MPI_Count.
struct EventType {
    const char* name;
    const char* help;
    Enumeration elements;
};

std::span<const EventType> event_types();

// The time of an event, in nanoseconds.
Count ticks_now();

struct Occurrence {
    std::vector<Count> elements;
    Count timestamp;
};

struct Registration : RefCounted {
    struct Callback {
        MPI_T_event_cb_function* function;
        void* user_data;
    };

    explicit Registration(Event watched) : event(watched) {}

    Event event;
    std::map<int, Callback> callbacks; // by safety level

    // No thread waits for another's callback: the thread that is delivering also handles the queued events
    // and a pending free.
    bool is_delivering = false;
    std::deque<Occurrence> pending;
    std::function<void()> on_free;
};

// `on_free`, if there is one, runs once the registration's last callback has returned.
void free_registration(MPI_T_event_registration handle, MPI_T_event_free_cb_function* on_free,
                       void* user_data);

using Registrations = Registry<MPI_T_event_registration, Ref<Registration>>;
using Occurrences = Registry<MPI_T_event_instance, Occurrence>;

} // namespace moor::mpi::tool
