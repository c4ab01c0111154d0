// The processes of other jobs that this process is connected to: their addresses, and whether they are still
// reachable. src/dpm adds them.
#pragma once

#include "comm/group.hpp"
#include "engine/engine.hpp"
#include "os/environment.hpp"
#include "plan/rail.hpp"
#include "runtime/inter_job_monitor.hpp"
#include "runtime/job_watch.hpp"
#include "runtime/process_address.hpp"

#include <functional>
#include <list>
#include <map>
#include <set>

namespace moor::runtime {

class RemoteJobs {
public:
    // `host_ids` are those of this job's nodes.
    RemoteJobs(engine::Engine& engine, ProcessAddress own, const std::vector<std::uint64_t>& host_ids,
               Duration link_timeout);

    const ProcessAddress& own_address() const { return own_; }
    void set_rail(plan::Rail rail, std::uint16_t probe_port, os::Environment fabric_settings,
                  SignalAddress signal_address);

    // From now on, packets can be sent to that process and are accepted from it.
    PeerId add_process(const ProcessAddress& process);

    // Only for processes of other jobs that have been added.
    NodeId node_of(PeerId peer) const { return node_of_host_.at(processes_.at(peer).host_id); }
    bool is_reproducible(PeerId peer) const { return processes_.at(peer).is_reproducible; }
    plan::FabricAddress address_of(PeerId peer) const;
    const SignalAddress& signal_address_of(PeerId peer) const { return processes_.at(peer).signal_address; }
    std::string describe(PeerId peer) const;

    // Adds an inter-job segment. `peers` are the processes that have mapped it, by local rank.
    void add_segment(std::unique_ptr<link::shm::Endpoint> endpoint, std::vector<PeerId> peers);
    bool shares_memory_with(PeerId peer) const { return local_peers_.contains(peer); }

    // Runs the first exchange with new peers. They are all in the same call, so silence means a dead path,
    // and `suspect_path` then throws.
    void verify_paths(const std::function<void()>& exchange);
    void suspect_path(PeerId peer, bool has_worked);

    // Throws a link::Fault once a suspect path has been dead for MOOR_LINK_TIMEOUT.
    void check_paths();

    // A JobWatch is checked until it has been released and no communicator holds it.
    void hold_watch(const std::shared_ptr<JobWatch>& watch);
    void release_watch(const std::shared_ptr<JobWatch>& watch) { std::erase(held_watches_, watch); }
    void check_watches();
    void close_watches();

    // After either call, those processes and this one may exit independently.
    void disconnect(const comm::Group& group);
    void disconnect_all(channel::Disconnect kind);

private:
    struct RemoteProcess {
        std::uint64_t host_id;
        std::string node_name;
        plan::FabricAddress address;
        std::uint16_t probe_port = 0;
        bool is_reproducible = false;
        SignalAddress signal_address = {};
    };

    std::optional<InterJobMonitor::Path> path_to(PeerId peer) const;
    void disconnect_peers(const std::vector<PeerId>& peers, channel::Disconnect kind);

    engine::Engine& engine_;
    ProcessAddress own_;
    Duration link_timeout_;
    InterJobMonitor monitor_;
    std::map<PeerId, RemoteProcess> processes_;
    std::map<std::uint64_t, NodeId> node_of_host_;
    std::set<PeerId> local_peers_;
    std::list<Instant> verifications_;
    std::vector<std::shared_ptr<JobWatch>> held_watches_;
    std::vector<std::weak_ptr<JobWatch>> watches_;
};

} // namespace moor::runtime
