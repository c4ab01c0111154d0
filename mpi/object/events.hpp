// The events that tools can watch. They are delivered at once, under the library's lock, at points where a
// callback may call MPI. So any callback is safe enough, and no event is ever dropped.
#pragma once

#include "mpi/object/tool_registry.hpp"

#include <initializer_list>
#include <span>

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

struct Registration {
    struct Callback {
        MPI_T_event_cb_function* function;
        void* user_data;
    };

    Event event;
    std::map<int, Callback> callbacks; // by the safety that they offer
};

struct Occurrence {
    std::span<const Count> elements;
    Count timestamp;
};

using Registrations = Registry<MPI_T_event_registration, Registration>;
using Occurrences = Registry<MPI_T_event_instance, Occurrence>;

} // namespace moor::mpi::tool
