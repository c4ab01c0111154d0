// How libmpifort leaves the copy of an array section with a request, which either language may then start,
// complete or free.
#pragma once

extern "C" {

// They run under the library's lock, so they may neither call MPI nor wait.
struct MPII_Request_hooks {
    void (*on_start)(void* state);   // before each MPI_Start
    void (*on_done)(void* state);    // once for each time that it runs, before the program learns of the end
    void (*on_destroy)(void* state); // when the operation no longer uses its buffers
};

// For an MPI_Request that has just been made. Gives 0, and adds nothing, if that has no object because it
// finished at once. `hooks` must last.
[[gnu::visibility("default")]] int MPII_Request_add_hooks(int handle, const MPII_Request_hooks* hooks,
                                                          void* state);

} // extern "C"
