// Finds a Peer by its PeerId. A process that this one never communicates with has no Peer.
#pragma once

#include "channel/callbacks.hpp"
#include "channel/job_table.hpp"
#include "os/mapping.hpp"

#include <functional>
#include <vector>

namespace moor::channel {

class PeerTable {
public:
    PeerTable(const JobTable::Job& own_job, Client& client);

    const JobTable& jobs() const { return jobs_; }
    PeerId add_job(const JobTable::Job& job);
    bool is_foreign(const Peer& peer) const;

    Peer* find(PeerId id) const { return index()[static_cast<std::uint32_t>(id)]; }
    Peer& add(PeerId id);

    // The peers, in the order in which they were added.
    auto begin() const { return peers_.begin(); }
    auto end() const { return peers_.end(); }

private:
    Peer** index() const { return reinterpret_cast<Peer**>(index_.data()); }

    Client& client_;
    JobTable jobs_;
    os::Mapping index_; // of Peer*, by PeerId; its pages take no memory until they are touched
    std::vector<std::reference_wrapper<Peer>> peers_;
};

} // namespace moor::channel
