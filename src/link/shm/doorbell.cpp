#include "link/shm/doorbell.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

namespace moor::link::shm {

void Doorbell::sleep(Sequence sequence, Duration limit)
{
    const auto nanoseconds = std::chrono::nanoseconds(limit).count();
    const timespec timeout = {nanoseconds / std::nano::den, nanoseconds % std::nano::den};
    syscall(SYS_futex, &state_, FUTEX_WAIT, sequence, &timeout, nullptr, 0);
}

void Doorbell::wake()
{
    std::uint32_t seen = state_.load();
    if ((seen & armed) != 0 && state_.compare_exchange_strong(seen, seen + 1)) {
        syscall(SYS_futex, &state_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
    }
}

} // namespace moor::link::shm
