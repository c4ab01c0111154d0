// Whether MPI is running in this process. MPI_Init is one of its clients, and each session another.
#pragma once

#include "runtime/runtime.hpp"

namespace moor::mpi {

namespace detail {
inline constinit engine::Engine* running_engine = nullptr;
[[noreturn, gnu::cold]] void reject_not_running();
} // namespace detail

inline bool is_running()
{
    return detail::running_engine != nullptr;
}

inline void require_running()
{
    if (!is_running()) [[unlikely]] {
        detail::reject_not_running();
    }
}

// The same for a call that has a Guard or a QueryGuard, which has already made the test.
inline void require_running(const auto& guard)
{
    if (guard.was_gate_closed()) [[unlikely]] {
        require_running();
    }
}

// Valid only while MPI is running. Every entry point checks that, unless its row in the API table opts out.
inline engine::Engine& current_engine()
{
    return *detail::running_engine;
}

inline runtime::Runtime& current_runtime()
{
    return *runtime::Runtime::current();
}

// "rank 3 on n1", for messages.
std::string this_process();

void add_client(int thread_level);
void remove_client(runtime::Runtime::ReleaseMode mode);

} // namespace moor::mpi
