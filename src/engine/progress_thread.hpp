// The thread that works while the program computes. It serves windows and shared file pointers, has the
// network's paths checked on time, and can advance nonblocking operations. It runs only while one of these
// needs it, and never runs the program's code.
#pragma once

namespace moor::engine {

class Engine;

enum class ProgressMode : bool {
    infrequent, // for requests that may never come: the thread polls seldom, and the program's calls stay
                // quick
    prompt,
};

// The thread is reference-counted. The caller must hold the library's lock, which is in use from then on.
void acquire_progress_thread(Engine& engine, ProgressMode mode = ProgressMode::prompt);
void release_progress_thread(ProgressMode mode = ProgressMode::prompt);

// Acquires it for MOOR_ASYNC_PROGRESS, until `release_all_progress`.
void start_async_progress(Engine& engine);

namespace detail {
inline constinit bool has_async_progress = false;
}

inline bool has_async_progress()
{
    return detail::has_async_progress;
}

// Drops all the thread's users. The watch goes on.
void release_all_progress();

// The *watch* sees to it that the engine is polled whenever Engine::next_path_check has come. It does not
// bring the lock into use, so from now on every use of the engine needs one of the guards of lock.hpp, as do
// these two calls. Both may be repeated, and the first does nothing in a process without a network.
void start_watch(Engine& engine);
void stop_watch(); // other threads can take the lock meanwhile

bool is_progress_thread();

} // namespace moor::engine
