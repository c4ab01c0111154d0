// A rank's place in its job, and its line to the node's agent.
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
    std::uint64_t token = 0;       // from the step's invitation; proves a packet to be this job's
    Rank universe = 1;             // MPI_UNIVERSE_SIZE
    std::uint64_t spawn_id = 0;    // 0 unless the job was spawned
    std::string agent_socket = {}; // empty if it has no agent
};

// Not thread-safe, apart from `abort`. Every call may throw an Error. A call that learns that the job has
// ended exits with the job's status, and says nothing: the hub has told why.
class JobClient {
public:
    virtual ~JobClient() = default;

    virtual const Identity& identity() const = 0;

    // Neither takes memory that grows with the number of ranks in a regular layout.
    virtual NodeId node_of(Rank rank) const = 0;
    virtual std::string node_name(NodeId node) const = 0;

    // By node, the numbers by which other jobs know them; see host_id_of. They are all different, and every
    // rank has the same list. With a network, valid after `await_rails`.
    virtual std::vector<std::uint64_t> host_ids() const = 0;

    // The ranks on this node, ascending. A rank's position here is its place in the shared memory.
    virtual const std::vector<Rank>& local_ranks() const = 0;

    // A zeroed file of link::shm::segment_size(neighbours().size()) bytes that the neighbours share.
    // None for a rank that is alone on its node, and with MOOR_SHM=off. Call it once.
    virtual os::Descriptor take_shared_memory() = 0;

    // Whether any message needs libfabric. It is known before the plan, so that a rank can load the
    // library while the agents probe. The next five calls are only for a job where it is true.
    virtual bool uses_network() const = 0;

    // Waits for the plan, and gives this rank's rails, best first.
    virtual std::vector<plan::Rail> await_rails() = 0;

    // Another address on the first rail, for a rank whose port turned out to be taken.
    virtual plan::FabricAddress next_address() = 0;

    // Reports the address at which this rank's endpoint is open, and waits until every rank has.
    virtual void publish_address(const plan::FabricAddress& address) = 0;

    // Valid after `announce`. Computed from the plan, unless that rank announced something else.
    virtual plan::FabricAddress address_of(Rank rank) const = 0;

    // Says that traffic to `rank` has been stuck for a while, and returns at once. A busy rank looks the
    // same from here as a dead path, so the agents test the path, and end the job if it is dead.
    // A path that `has_worked` is given longer to come back.
    virtual void report_suspect_path(Rank rank, bool has_worked) = 0;

    // Throws if the agent is gone. Called a few times a second during long waits.
    virtual void poll_agent() = 0;

    // For the reports of hangs and faults. A job with no agent has nobody to tell, and is asked nothing.
    virtual void send_to_agent(const rpc::Packet&) {}
    virtual bool take_state_query() { return false; }
    virtual std::string network_failure() const
    {
        return {};
    } // why MPI calls must fail from now on, if they must

    // The closing fence. After `enter_fence`, `await_fence` becomes true once every rank has done the same
    // or has exited. It waits at most `patience`, so that the caller can keep its links moving.
    virtual void enter_fence() = 0;
    virtual bool await_fence(Duration patience) = 0;

    // From now on this process may exit in any way, with no fence. Waits for no rank.
    virtual void go_idle() {}

    // The ranks that have done so, as far as `check_alive` has heard.
    virtual const std::set<Rank>& exited_ranks() const
    {
        static const auto* const none = new std::set<Rank>;
        return *none;
    }

    // For a process that exits after leaving or going idle. Whether its launcher would take down jobs that
    // are still running with it, and the wait for those. That gives the status of one that has failed, or 0.
    virtual bool must_await_spawned_jobs() { return false; }
    virtual int await_spawned_jobs() { return 0; }

    // Takes up MPI again after leaving or going idle, with the same plan and addresses. Waits for the hub,
    // and for no rank.
    virtual void rejoin() = 0;

    // Ends the whole job with this exit status. The message is printed once, even if many ranks abort.
    [[noreturn]] virtual void abort(int status, std::string_view message) = 0;
};

// Finds this process's job, whichever way it was launched. With no launcher it is a job of one.
std::unique_ptr<JobClient> join_job();

} // namespace moor::client
