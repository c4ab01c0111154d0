#include "link/shm/endpoint.hpp"

#include "os/affinity.hpp"
#include "util/error.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <csignal>

namespace moor::link::shm {

Endpoint::Endpoint(os::Mapping memory, int ranks, int local_rank)
    : memory_(std::move(memory)),
      segment_(memory_.data(), ranks),
      local_rank_(local_rank),
      own_header_(segment_.rank_header(local_rank)),
      source_at_(ranks),
      cma_access_(ranks)
{
    if (memory_.size() != segment_.size()) {
        fail("the node's shared memory has {} bytes where this library needs {}\n"
             "  likely cause: the plugin or mpiexec comes from another release of Moor than libmpi\n"
             "  try: use the same release for both",
             memory_.size(), segment_.size());
    }

    // Peers read the nonce by CMA to verify our PID. It is in private memory, because a copy in the segment
    // would also be found in any other process that maps the segment at the same address.
    static const std::uint64_t nonce = Clock::now().time_since_epoch().count() ^ std::uint64_t(getpid())
                                                                                     << 40;
    struct stat pid_namespace = {};
    own_header_.process = getpid();
    own_header_.pid_namespace = stat("/proc/self/ns/pid", &pid_namespace) == 0 ? pid_namespace.st_ino : 0;
    own_header_.nonce = nonce;
    own_header_.nonce_address = &nonce;
    publish_cpus();
}

void Endpoint::publish_cpus()
{
    NodeHeader& header = segment_.header();
    CpuList& list = own_header_.cpu_list;
    for (const unsigned cpu : os::allowed_cpus()) {
        const std::uint64_t bit = std::uint64_t{1} << (cpu % 64);
        if ((header.cpus[cpu / 64].fetch_or(bit) & bit) == 0) {
            header.cpu_count++;
        }
        if (list.count < CpuList::longest) {
            list.cpus[list.count++] = cpu;
        }
    }
}

std::span<const std::uint16_t> Endpoint::cpus_of(int local_rank) const
{
    const CpuList& list = segment_.rank_header(local_rank).cpu_list;
    return {list.cpus, list.count};
}

void Endpoint::update_watched()
{
    if (polls_until_scan_ == 0) {
        polls_until_scan_ = polls_per_scan;
        scan_unwatched();
        drop_idle();
    }
    if (own_header_.has_ready_bits.load() != 0) {
        read_ready_bits();
    }
}

void Endpoint::read_ready_bits()
{
    own_header_.has_ready_bits.store(0);
    for (int word = 0; word < segment_.ready_words(); word++) {
        for (std::uint64_t bits = own_header_.ready_bits()[word].exchange(0); bits != 0; bits &= bits - 1) {
            const int local_rank = word * 64 + std::countr_zero(bits);
            if (source_at_[local_rank] == nullptr) {
                source_at_[local_rank] =
                    &sources_.emplace_back(Source{{segment_, local_rank, local_rank_}, local_rank});
            }
            watch(*source_at_[local_rank]);
        }
    }
}

// Stops watching the rings that have carried nothing since the last scan.
void Endpoint::drop_idle()
{
    int droppable = watched_count() - always_watched;
    std::erase_if(watched_, [&](Source* source) {
        const std::uint32_t position = source->ring.position();
        if (std::exchange(source->position_at_last_scan, position) != position || droppable <= 0) {
            return false;
        }
        source->ring.set_watched(false);
        if (source->ring.peek() != nullptr) {
            source->ring.set_watched(true);
            return false;
        }
        source->is_watched = false;
        droppable--;
        return true;
    });
}

void Endpoint::scan_unwatched()
{
    for (Source& source : sources_) {
        if (!source.is_watched && source.ring.peek() != nullptr) {
            watch(source);
        }
    }
}

void Endpoint::watch(Source& source)
{
    if (!source.is_watched) {
        source.is_watched = true;
        source.ring.set_watched(true);
        watched_.push_back(&source);
    }
}

bool Endpoint::is_peer_finished(int local_rank)
{
    const RankHeader& other = segment_.rank_header(local_rank);
    const bool has_died = other.pid_namespace != 0 && other.pid_namespace == own_header_.pid_namespace &&
                          kill(other.process, 0) != 0 && errno == ESRCH;
    if (other.is_closed.load() == 0 && !has_died) {
        return false;
    }
    read_ready_bits();
    return source_at_[local_rank] == nullptr || source_at_[local_rank]->ring.peek() == nullptr;
}

} // namespace moor::link::shm
