// Notices that the program has loaded a GPU's driver, which it may do at any time. Until then all memory is
// the host's, and Moor neither loads the driver nor asks it anything.
//
// The dynamic loader appends each library that it loads to a list. Moor keeps an empty library, the *marker*,
// at the end of that list, so a single load tells whether anything has been loaded since the last look.
#pragma once

#include <atomic>
#include <functional>
#include <string>

namespace moor::memory {
namespace detail {

constexpr const void* no_library = nullptr;

// Points to the marker's successor, or to a word that is never null while each buffer has to be looked at.
inline constinit std::atomic<const void* const*> watched = &no_library;

inline constinit std::atomic<bool> has_driver = false;

} // namespace detail

// Runs an action once this thread does not hold the library's lock. Moving the marker and binding the driver
// need the loader's lock, and a thread that holds that one may be calling MPI from a constructor.
using Defer = void (*)(std::function<void()> action);

// Call it once.
void watch_for_driver(std::string marker_path, Defer defer);

// For a thread that handles only buffers from calls that have looked, and so need never wait for the loader.
void stop_looking_in_this_thread();

// If this is false, all memory is the host's. Call it with the library's lock held.
[[gnu::no_sanitize_thread]] inline bool may_have_driver()
{
    return *detail::watched.load(std::memory_order_relaxed) != nullptr;
}

// Whether Moor has found the driver and bound it. Any thread may ask.
inline bool has_seen_driver()
{
    return detail::has_driver.load(std::memory_order_acquire);
}

// Whether the driver is loaded and has yet to be bound. Any thread may ask.
bool has_unbound_driver();

// Whether a buffer of this call's can be in device memory. Call it with the library's lock held.
bool has_driver();

// Binds the driver, and first loads it if there is one. That does not initialize it. Call it without the
// library's lock.
bool load_driver();

} // namespace moor::memory
