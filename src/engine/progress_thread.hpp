// The thread that serves windows and shared file pointers while the program computes. It runs only while one
// of them needs it.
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

bool is_progress_thread();

// Stops the thread even if it still has users.
void stop_progress_thread();

} // namespace moor::engine
