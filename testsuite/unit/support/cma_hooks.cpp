#include "testsuite/unit/support/cma_hooks.hpp"

#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace moor::unit {

std::function<bool()> before_long_read;
std::function<bool()> before_write;

namespace {

// qemu-user has neither call. A cluster's ranks share one process, and Moor copies one span at a time.
ssize_t unless_emulated(ssize_t result, pid_t process, const iovec& to, const iovec& from)
{
    if (result >= 0 || errno != ENOSYS || process != getpid()) {
        return result;
    }
    std::memcpy(to.iov_base, from.iov_base, from.iov_len);
    return static_cast<ssize_t>(from.iov_len);
}

} // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved
extern "C" ssize_t process_vm_readv(pid_t process, const iovec* own, unsigned long count, const iovec* other,
                                    unsigned long other_count, unsigned long flags) noexcept
{
    if (own->iov_len > 8 && before_long_read && !before_long_read()) {
        return -1;
    }
    const ssize_t result = syscall(SYS_process_vm_readv, process, own, count, other, other_count, flags);
    return unless_emulated(result, process, *own, *other);
}

extern "C" ssize_t process_vm_writev(pid_t process, const iovec* own, unsigned long count, const iovec* other,
                                     unsigned long other_count, unsigned long flags) noexcept
{
    if (before_write && !before_write()) {
        return -1;
    }
    const ssize_t result = syscall(SYS_process_vm_writev, process, own, count, other, other_count, flags);
    return unless_emulated(result, process, *other, *own);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

} // namespace moor::unit
