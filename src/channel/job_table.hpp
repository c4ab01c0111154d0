// The jobs that this process knows, and the dense index (PeerId) that it gives each of their processes.
#pragma once

#include "util/ids.hpp"

#include <optional>
#include <vector>

namespace moor::channel {

class JobTable {
public:
    struct Job {
        JobId id;
        std::uint64_t token; // the job's packets carry this
        Rank size;
    };

    // The first job is this process's own. Returns the index of the job's rank 0; its other ranks follow.
    PeerId add(const Job& job)
    {
        entries_.push_back({job, size_});
        size_ += job.size;
        return PeerId(entries_.back().first);
    }

    std::uint32_t size() const { return size_; } // of all jobs together
    const Job& own_job() const { return entries_.front().job; }
    bool has_other_jobs() const { return size_ > static_cast<std::uint32_t>(own_job().size); }
    bool is_foreign(PeerId peer) const { return peer >= PeerId(own_job().size); }

    ProcessName name_of(PeerId peer) const;
    std::uint64_t token_of(PeerId peer) const { return entry_of(peer).job.token; }
    std::optional<PeerId> find(const ProcessName& name) const;
    std::optional<PeerId> find_sender(std::uint64_t token, Rank rank) const;

private:
    struct Entry {
        Job job;
        std::uint32_t first;

        std::optional<PeerId> peer(Rank rank) const;
    };

    const Entry& entry_of(PeerId peer) const;

    std::vector<Entry> entries_;
    std::uint32_t size_ = 0;
};

} // namespace moor::channel
