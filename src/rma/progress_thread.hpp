// The thread that serves windows and shared file pointers while the program computes. It runs only while one
// of them needs it.
#pragma once

namespace moor::engine {
class Engine;
}

namespace moor::rma {

enum class Attention : bool {
    standby, // for requests that may never come: it looks seldom, and the program's calls stay quick
    prompt,
};

// The calling thread must hold the library's lock, which is in use from then on.
void need_progress_thread(engine::Engine& engine, Attention attention = Attention::prompt);
void release_progress_thread(Attention attention = Attention::prompt);

bool is_progress_thread();

// Whoever still needs it.
void stop_progress_thread();

} // namespace moor::rma
