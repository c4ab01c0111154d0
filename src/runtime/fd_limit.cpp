#include "runtime/fd_limit.hpp"

#include "os/descriptor.hpp"
#include "util/error.hpp"

#include <sys/eventfd.h>
#include <sys/resource.h>

namespace moor::runtime {
namespace {

constexpr std::uint64_t descriptors_per_peer = 2; // while both ends connect at once
constexpr std::uint64_t descriptors_for_the_rest = 256;

// Checks come several times a second within one wait. After a longer gap, the program has been running.
constexpr Duration gap_between_waits = std::chrono::seconds(1);

} // namespace

FdLimit::FdLimit(Rank peers) : need_(descriptors_per_peer * peers + descriptors_for_the_rest)
{
    rlimit limit = {};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_cur < need_) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
    limit_ = limit.rlim_cur;
}

void FdLimit::check(Duration patience)
{
    os::reserve_standard_streams(); // the provider may accept a connection at any time
    if (limit_ >= need_ || os::Descriptor(eventfd(0, EFD_CLOEXEC)) || errno != EMFILE) {
        last_found_empty_ = {};
        return;
    }
    const Instant now = Clock::now();
    if (now - std::exchange(last_found_empty_, now) > gap_between_waits) {
        first_found_empty_ = now;
    }
    if (now - first_found_empty_ >= patience) {
        fail("all {} of its file descriptors are in use, and it cannot connect to more ranks\n"
             "  to talk to every rank of this job it needs up to {}\n"
             "  try: raise the hard limit (ulimit -Hn); under Slurm, that is LimitNOFILE of the slurmd "
             "service",
             limit_, need_);
    }
}

} // namespace moor::runtime
