// What this process knows of the processes of other jobs: where they are, and whether their jobs still live.
#pragma once

#include "comm/group.hpp"
#include "engine/engine.hpp"
#include "os/environment.hpp"
#include "plan/rail.hpp"
#include "rpc/connection.hpp"
#include "runtime/inter_job_monitor.hpp"

#include <functional>
#include <list>
#include <map>
#include <set>

namespace moor::runtime {

// All that is needed to reach one process. It is secret, because of the token.
struct ProcessAddress {
    JobId job = {};
    std::uint64_t token = 0;
    Rank job_size = 0;
    Rank rank = 0;
    std::string node_name = {};
    std::uint64_t host_id = 0; // of its node; see client::JobClient::sites
    bool shares_memory = false;
    bool is_reproducible = false;
    plan::Rail rail = {};                 // with no provider until the process has a network
    std::uint16_t probe_port = 0;         // of its job on its node; 0 unless the rail has an IP address
    os::Environment fabric_settings = {}; // of the rail's provider; see plan/shared_settings.hpp
    std::uint64_t mailbox = 0;            // names the socket at which it takes shared memory

    void check() const;
    void fields(auto& visit)
    {
        visit.all(job, token, job_size, rank, node_name, host_id, shares_memory, is_reproducible,
                  rail.provider, rail.interface, rail.address, probe_port, fabric_settings, mailbox);
    }
};

// The line over which two leaders met, kept open to tell that the other job has died. Spawned jobs need none:
// their hub ends the whole family.
class JobWatch {
public:
    JobWatch(rpc::Connection connection, std::string other_end);
    ~JobWatch() { close(); }

    void close();
    void check();

private:
    std::optional<rpc::Connection> connection_;
    std::string other_end_;
};

class RemoteJobs {
public:
    // `sites` are those of this job's nodes.
    RemoteJobs(engine::Engine& engine, ProcessAddress own, const std::vector<std::uint64_t>& sites,
               Duration link_timeout);

    const ProcessAddress& own_card() const { return own_; }
    void set_rail(plan::Rail rail, std::uint16_t probe_port, os::Environment fabric_settings);

    // From now on that process's packets are taken, and it can be sent to.
    PeerId learn(const ProcessAddress& card);

    // For a process of another job that has been learnt.
    NodeId node_of(PeerId peer) const { return sites_.at(known_.at(peer).site); }
    bool is_reproducible(PeerId peer) const { return known_.at(peer).is_reproducible; }
    plan::FabricAddress address_of(PeerId peer) const;
    std::string describe(PeerId peer) const;

    // `peers` are those that have mapped it, by place.
    void share_memory(std::unique_ptr<link::shm::Endpoint> port, std::vector<PeerId> peers);
    bool shares_memory_with(PeerId peer) const { return neighbours_.contains(peer); }

    // Runs the first exchange with new peers. They are all in the same call, so silence means a dead path.
    void prove(const std::function<void()>& exchange);
    void doubt_path(PeerId peer, bool has_worked);

    // Throws a link::Fault once a path that was doubted has been dead for MOOR_LINK_TIMEOUT.
    void check_paths();

    // A lifeline is watched until it is released and no communicator holds it.
    void hold(const std::shared_ptr<JobWatch>& lifeline);
    void release(const std::shared_ptr<JobWatch>& lifeline) { std::erase(held_, lifeline); }
    void check_lifelines();
    void close_lifelines();

    // After either, those processes and this one may exit without regard to one another.
    void part_with(const comm::Group& group);
    void part_with_all(channel::Disconnect farewell);

private:
    struct Whereabouts {
        std::uint64_t site;
        std::string node_name;
        plan::FabricAddress address;
        std::uint16_t probe_port = 0;
        bool is_reproducible = false;
    };

    std::optional<InterJobMonitor::Path> path_to(PeerId peer) const;
    void part(const std::vector<PeerId>& peers, channel::Disconnect farewell);

    engine::Engine& engine_;
    ProcessAddress own_;
    Duration link_timeout_;
    InterJobMonitor sentry_;
    std::map<PeerId, Whereabouts> known_;
    std::map<std::uint64_t, NodeId> sites_;
    std::set<PeerId> neighbours_;
    std::list<Instant> proofs_;
    std::vector<std::shared_ptr<JobWatch>> held_;
    std::vector<std::weak_ptr<JobWatch>> watched_;
};

} // namespace moor::runtime
