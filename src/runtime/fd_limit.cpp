#include "runtime/fd_limit.hpp"

#include "os/descriptor.hpp"
#include "os/rlimits.hpp"
#include "util/error.hpp"

#include <sys/eventfd.h>

namespace moor::runtime {
namespace {

constexpr std::uint64_t descriptors_per_peer = 2; // while both ends connect at once
constexpr std::uint64_t descriptors_for_the_rest = 256;

// Checks come several times a second within one wait. After a longer gap, the program has been running.
constexpr Duration gap_between_waits = std::chrono::seconds(1);

} // namespace

FdLimit::FdLimit(Rank peers)
    : need_(descriptors_per_peer * peers + descriptors_for_the_rest),
      limit_(os::raise_descriptor_limit(need_))
{
}

void FdLimit::check(Duration timeout)
{
    os::reserve_standard_streams(); // the provider may accept a connection at any time
    if (limit_ >= need_ || os::Descriptor(eventfd(0, EFD_CLOEXEC)) || errno != EMFILE) {
        last_exhausted_ = {};
        return;
    }
    const Instant now = Clock::now();
    if (now - std::exchange(last_exhausted_, now) > gap_between_waits) {
        exhausted_since_ = now;
    }
    if (now - exhausted_since_ >= timeout) {
        fail("all {} of its file descriptors are in use, and it cannot connect to more ranks\n"
             "  to talk to every rank of this job it needs up to {}\n"
             "  try: raise the hard limit (ulimit -Hn); under Slurm, that is LimitNOFILE of the slurmd "
             "service",
             limit_, need_);
    }
}

} // namespace moor::runtime
