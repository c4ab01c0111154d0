#include "link/shm/endpoint.hpp"

#include "os/affinity.hpp"
#include "util/error.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <csignal>

namespace moor::link::shm {

Endpoint::Endpoint(os::Mapping memory, int ranks, int place)
    : memory_(std::move(memory)),
      segment_(memory_.data(), ranks),
      place_(place),
      mailbox_(segment_.mailbox(place)),
      source_at_(ranks),
      access_(ranks)
{
    if (memory_.size() != segment_.size()) {
        fail("the node's shared memory has {} bytes where this library needs {}\n"
             "  likely cause: the plugin or mpiexec comes from another release of Moor than libmpi\n"
             "  try: use the same release for both",
             memory_.size(), segment_.size());
    }

    // The proof is private: a neighbour that maps the segment at the same address must not pass for us.
    static const std::uint64_t proof = Clock::now().time_since_epoch().count() ^ std::uint64_t(getpid())
                                                                                     << 40;
    struct stat pid_namespace = {};
    mailbox_.process = getpid();
    mailbox_.pid_namespace = stat("/proc/self/ns/pid", &pid_namespace) == 0 ? pid_namespace.st_ino : 0;
    mailbox_.proof = proof;
    mailbox_.proof_address = &proof;
    publish_cpus();
}

void Endpoint::publish_cpus()
{
    NodeHeader& header = segment_.header();
    CpuList& list = mailbox_.cpu_list;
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

std::span<const std::uint16_t> Endpoint::cpus_of(int place) const
{
    const CpuList& list = segment_.mailbox(place).cpu_list;
    return {list.cpus, list.count};
}

void Endpoint::update_watched()
{
    if (polls_until_review_ == 0) {
        polls_until_review_ = polls_per_review;
        scan_unwatched();
        drop_idle();
    }
    if (mailbox_.has_callers.load() != 0) {
        answer_callers();
    }
}

void Endpoint::answer_callers()
{
    mailbox_.has_callers.store(0);
    for (int word = 0; word < segment_.caller_words(); word++) {
        for (std::uint64_t bits = mailbox_.callers()[word].exchange(0); bits != 0; bits &= bits - 1) {
            const int place = word * 64 + std::countr_zero(bits);
            if (source_at_[place] == nullptr) {
                source_at_[place] = &sources_.emplace_back(Source{{segment_, place, place_}, place});
            }
            watch(*source_at_[place]);
        }
    }
}

void Endpoint::drop_idle()
{
    int spare = watched_count() - always_watched;
    std::erase_if(watched_, [&](Source* source) {
        const std::uint32_t position = source->ring.position();
        if (std::exchange(source->position_at_review, position) != position || spare <= 0) {
            return false;
        }
        source->ring.set_watched(false);
        if (source->ring.peek() != nullptr) {
            source->ring.set_watched(true);
            return false;
        }
        source->is_watched = false;
        spare--;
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

bool Endpoint::is_peer_finished(int place)
{
    const Mailbox& other = segment_.mailbox(place);
    const bool has_died = other.pid_namespace != 0 && other.pid_namespace == mailbox_.pid_namespace &&
                          kill(other.process, 0) != 0 && errno == ESRCH;
    if (other.is_closed.load() == 0 && !has_died) {
        return false;
    }
    answer_callers();
    return source_at_[place] == nullptr || source_at_[place]->ring.peek() == nullptr;
}

} // namespace moor::link::shm
