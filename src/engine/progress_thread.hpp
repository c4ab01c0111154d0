// The thread that serves windows and shared file pointers while the program computes. It runs only while one
// of them needs it.
#pragma once

namespace moor::engine {
class Engine;
}

namespace moor::engine {

enum class ProgressMode : bool {
    infrequent, // for requests that may never come: it looks seldom, and the program's calls stay quick
    prompt,
};

// The calling thread must hold the library's lock, which is in use from then on.
void acquire_progress_thread(Engine& engine, ProgressMode attention = ProgressMode::prompt);
void release_progress_thread(ProgressMode attention = ProgressMode::prompt);

bool is_progress_thread();

// Whoever still needs it.
void stop_progress_thread();

} // namespace moor::engine
