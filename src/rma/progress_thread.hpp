// The thread that serves windows while the program computes. It runs only while some window needs it.
#pragma once

namespace moor::engine {
class Engine;
}

namespace moor::rma {

// The calling thread must hold the library's lock, which is on from then on.
void need_progress_thread(engine::Engine& engine);
void release_progress_thread();

// Whoever still needs it.
void stop_progress_thread();

} // namespace moor::rma
