// The jobs that this process knows, and the dense index that it gives each of their processes.
#pragma once

#include "util/ids.hpp"

#include <optional>
#include <vector>

namespace moor::channel {

class JobTable {
public:
    struct Job {
        JobId id;
        std::uint64_t token; // its packets carry this
        Rank size;
    };

    // The first job is this process's own. Gives the index of the job's rank 0; the others follow.
    PeerId add(const Job& job)
    {
        entries_.push_back({job, size_});
        size_ += job.size;
        return PeerId(entries_.back().first);
    }

    std::uint32_t size() const { return size_; }
    const Job& own_job() const { return entries_.front().job; }

    ProcessName name_of(PeerId peer) const;
    std::optional<PeerId> find(const ProcessName& name) const;
    std::optional<PeerId> find_sender(std::uint64_t token, Rank rank) const;

private:
    struct Entry {
        Job job;
        std::uint32_t first;

        std::optional<PeerId> peer(Rank rank) const;
    };

    std::vector<Entry> entries_;
    std::uint32_t size_ = 0;
};

} // namespace moor::channel
