// A rank's interface to the control plane: its identity, the job's layout, wire-up, and the final fence.
#pragma once

#include "os/descriptor.hpp"
#include "plan/rail.hpp"
#include "util/clock.hpp"
#include "util/ids.hpp"

#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace moor::rpc {
class Packet;
}

namespace moor::client {

struct Identity {
    JobId job = {};
    Rank rank = 0;
    Rank size = 1;
    int application = 0;           // MPI_APPNUM
    std::uint64_t token = 0;       // the job token, which marks a packet as this job's
    Rank universe = 1;             // MPI_UNIVERSE_SIZE
    std::uint64_t spawn_id = 0;    // 0 unless the job was spawned
    std::string agent_socket = {}; // empty if it has no agent
};

// Not thread-safe, apart from `abort`. Every call may throw an Error. A call that learns that the job has
// ended exits with the job's status. It prints nothing, because the hub has printed the reason.
class JobClient {
public:
    virtual ~JobClient() = default;

    virtual const Identity& identity() const = 0;

    // In a regular layout, neither needs memory that grows with the number of ranks.
    virtual NodeId node_of(Rank rank) const = 0;
    virtual std::string node_name(NodeId node) const = 0;

    // Each node's host id; see os::host_id_of. They are all different, and every rank has the same list. In a
    // job that uses a network, they are valid only after `await_rails`.
    virtual std::vector<std::uint64_t> host_ids() const = 0;

    // The ranks on this node, ascending. A rank's index here is its local rank in the shared memory.
    virtual const std::vector<Rank>& local_ranks() const = 0;

    // A zero-filled memfd of link::shm::segment_size(local_ranks().size()) bytes, which the node's ranks
    // share. There is none for a rank that is alone on its node, or with MOOR_SHM=off. Call it once.
    virtual os::Descriptor take_shared_memory() = 0;

    // Whether any message needs libfabric. This is known before the plan, so that a rank can load the library
    // while the agents probe. The next five calls are only for a job where it is true.
    virtual bool uses_network() const = 0;

    // Waits for the plan, and returns the rail on which this rank starts, and then all that it may open.
    virtual std::vector<plan::Rail> await_rails() = 0;

    // Another address on the first rail, for a rank whose port turned out to be taken.
    virtual plan::FabricAddress next_address() = 0;

    // Reports the address at which this rank's endpoint is open, and waits until every rank has.
    virtual void publish_address(const plan::FabricAddress& address) = 0;

    // Valid after `publish_address`. The address comes from the plan, unless that rank has published another.
    virtual plan::FabricAddress address_of(Rank rank) const = 0;

    // Reports that traffic to `rank` has been stuck for a while, and returns at once. From here a busy rank
    // looks like a dead path, so the agents probe the path, and end the job if it is dead. A path that
    // `has_worked` gets longer to recover.
    virtual void report_suspect_path(Rank rank, bool has_worked) = 0;

    // Handles waiting messages from the agent, and throws if it has gone. Long waits call it a few times a
    // second.
    virtual void poll_agent() = 0;

    // For hang and fault reports. Without an agent they do nothing. `take_state_query` returns true once for
    // each Kind::query_rank_states.
    virtual void send_to_agent(const rpc::Packet&) {}
    virtual bool take_state_query() { return false; }
    virtual std::string network_failure() const { return {}; } // if set, why MPI calls must fail from now on

    // The final fence. After `enter_fence`, `await_fence` returns true once every rank has entered it or has
    // exited. It waits at most `timeout`, so that the caller can keep polling its links.
    virtual void enter_fence() = 0;
    virtual bool await_fence(Duration timeout) = 0;

    // After this the process may exit in any way, without the fence. It waits for no other rank.
    virtual void go_idle() {}

    // The ranks that have exited while idle, as of the last `poll_agent`.
    virtual const std::set<Rank>& exited_ranks() const
    {
        static const auto* const none = new std::set<Rank>;
        return *none;
    }

    // For a process that exits after the fence or while idle. The first tells whether its launcher would then
    // kill spawned jobs that are still running. The second waits for those, and returns the status of one
    // that has failed, or 0.
    virtual bool must_await_spawned_jobs() { return false; }
    virtual int await_spawned_jobs() { return 0; }

    // Resumes MPI after the fence or after going idle, with the same plan and addresses. It waits for the
    // hub, but for no other rank.
    virtual void rejoin() = 0;

    // Ends the whole job with this exit status. The message is printed once, even if many ranks abort.
    [[noreturn]] virtual void abort(int status, std::string_view message) = 0;
};

// Joins this process's job, however it was launched. Without a launcher it is a singleton.
std::unique_ptr<JobClient> join_job();

} // namespace moor::client
