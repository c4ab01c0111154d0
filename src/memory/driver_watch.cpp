#include "memory/driver_watch.hpp"

#include "memory/cuda/driver.hpp"
#include "os/descriptor.hpp"

#include <dlfcn.h>
#include <link.h>

#include <string_view>
#include <utility>

namespace moor::memory {
namespace {

const void* const always = &always;

thread_local bool may_look = true;

struct Watch {
    std::string marker_path;
    Defer defer = nullptr;
    link_map* marker = nullptr; // in glibc, also its dlopen handle
    std::atomic<bool> is_moving = false;
    std::atomic<unsigned long long> loads_seen = 0; // by the last search that found nothing
};

Watch& watch()
{
    static auto* const only = new Watch;
    return *only;
}

struct Search {
    unsigned long long loads; // the loader's count; while it stays the same there is nothing new to find
    bool is_first = true;
    bool has_found = false;
};

// Unlike dlopen, dl_iterate_phdr does not wait for other threads' constructors.
Search search_for_driver(unsigned long long loads_seen)
{
    Search search = {loads_seen};
    dl_iterate_phdr(
        [](dl_phdr_info* library, std::size_t, void* state) {
            Search& found = *static_cast<Search*>(state);
            if (std::exchange(found.is_first, false) &&
                std::exchange(found.loads, library->dlpi_adds) == library->dlpi_adds) {
                return 1;
            }
            const std::string_view path = library->dlpi_name;
            found.has_found = path.substr(path.rfind('/') + 1).starts_with(cuda::library_stem);
            return found.has_found ? 1 : 0;
        },
        &search);
    return search;
}

// If the marker cannot be loaded, `is_moving` stays set, and each buffer costs a look at the loader's count.
void move_marker()
{
    Watch& state = watch();
    if (state.marker != nullptr) {
        dlclose(state.marker);
    }
    os::reserve_standard_streams();
    state.marker = static_cast<link_map*>(dlopen(state.marker_path.c_str(), RTLD_LAZY));
    if (state.marker == nullptr) {
        dlerror();
        return;
    }
    state.is_moving = false;
}

} // namespace

void watch_for_driver(std::string marker_path, Defer defer)
{
    watch().marker_path = std::move(marker_path);
    watch().defer = defer;
    detail::watched = &always;
    has_driver(); // now, before the program's threads can be in MPI
}

void stop_looking_in_this_thread()
{
    may_look = false;
}

bool has_unbound_driver()
{
    if (has_seen_driver() || !may_look) {
        return false;
    }
    const Search search = search_for_driver(watch().loads_seen);
    if (!search.has_found) {
        watch().loads_seen.store(search.loads, std::memory_order_relaxed);
    }
    return search.has_found;
}

// The marker is trusted only after a search that began when it was last in the list. Under the lock, a driver
// that is still unbound came after the call began, so no buffer of the call's is in its memory.
bool has_driver()
{
    if (has_seen_driver() || !may_look) {
        return has_seen_driver();
    }
    Watch& state = watch();
    const bool is_moving = state.is_moving;
    const bool is_last = !is_moving && state.marker != nullptr && state.marker->l_next == nullptr;
    if (has_unbound_driver()) {
        state.defer(load_driver);
    } else if (is_last) {
        detail::watched = reinterpret_cast<const void* const*>(&state.marker->l_next);
        if (detail::has_driver) { // another thread has just bound it
            detail::watched = &always;
        }
    } else if (!is_moving) {
        detail::watched = &always;
        state.is_moving = true;
        state.defer(move_marker);
    }
    return has_seen_driver();
}

bool load_driver()
{
    if (has_seen_driver()) {
        return true;
    }
    os::reserve_standard_streams();
    if (dlopen(cuda::library_name, RTLD_LAZY) == nullptr) {
        dlerror();
        return false;
    }
    cuda::bind_early();
    detail::has_driver = true;
    detail::watched = &always;
    return true;
}

} // namespace moor::memory
