// The process's runtime: it joins the job, opens the links, and owns the engine. MPI_Init is one client of
// it, and each MPI session is another.
#pragma once

#include "client/job_client.hpp"
#include "comm/comm.hpp"
#include "comm/group.hpp"
#include "engine/engine.hpp"
#include "os/environment.hpp"
#include "runtime/fd_limit.hpp"
#include "runtime/signal_sockets.hpp"
#include "runtime/wait_reporter.hpp"

namespace moor::link::ofi {
class DomainCache;
struct AddressBook;
} // namespace moor::link::ofi

namespace moor::runtime {

class JobRoutes;
class RemoteJobs;

// Once started, the runtime and its links last as long as the process. Ranks need not open and close their
// sessions in step, so a peer may send to a process that has no client. Call it with the library lock held.
class Runtime final : private engine::RuntimeHooks {
public:
    // The first call joins the job and opens the links. If they cannot be opened, it aborts the job. It
    // throws an Error only if there is no job to abort.
    static Runtime& acquire();

    enum class ReleaseMode {
        local,      // waits only until its own sends are delivered, since other ranks may never release
        collective, // waits for all ranks, and until all their sends are delivered
    };

    // Undoes one `acquire`. After the last release, the process may exit in any way.
    void release(ReleaseMode mode);

    // Null before the first `acquire`.
    static Runtime* current() { return current_; }

    // Ends the job, even if the runtime was never started.
    [[noreturn]] static void abort(int status, std::string_view message);

    engine::Engine& engine() { return *engine_; }
    WaitReporter& wait_reporter() { return *wait_reporter_; }
    const client::Identity& identity() const { return job_client_->identity(); }
    std::string node_name() const;

    const Ref<const comm::Group>& world() const { return world_; }
    const Ref<const comm::Group>& self() const { return self_; }

    std::string describe(PeerId peer) const;

    // A communicator of these groups, which is reproducible if any member has MOOR_REPRODUCIBLE on.
    comm::Comm make_comm(engine::Context context, Ref<const comm::Group> local,
                         Ref<const comm::Group> remote = nullptr);

    // For dynamic processes. A singleton starts its agent on the first call of `agent_socket`.
    const std::string& agent_socket();
    bool has_remote_jobs() const { return remote_jobs_ != nullptr; }
    RemoteJobs& remote_jobs();
    void update_fd_limit(); // call it after other jobs have been added

    // Opens a network in order to reach another job, unless this process has one. `preferred` is that job's
    // rail, or empty.
    void open_network(const plan::Rail& preferred, bool spans_nodes);

    ~Runtime();

private:
    bool is_reproducible(const comm::Group& group) const;
    Runtime();

    void open();
    std::unique_ptr<link::Link> open_rail(client::JobClient& job_client);
    std::unique_ptr<JobRoutes> make_routes(client::JobClient& job_client);
    link::ofi::AddressBook address_book();
    void go_idle();
    void finalize();
    void pass_fence();
    void prepare_for_exit();
    static void at_exit(int status, void*);
    static void await_spawned_jobs(int status, void*);
    static const int last_exit_handler_;

    NodeId node_of(PeerId peer) const override;
    void report_stalled_path(PeerId peer, bool has_worked) override;
    void check_alive() override;
    void report_wait(const engine::WaitState& wait, Instant now) override;
    void report_fault(const link::Fault& fault) override;
    [[noreturn]] void fail_job(std::string_view reason) override;
    [[noreturn]] void abort_job(std::string_view reason) override;
    bool is_foreign(PeerId peer) const { return peer >= PeerId(identity().size); }

    static inline Runtime* current_ = nullptr;

    std::unique_ptr<client::JobClient> job_client_;
    std::optional<FdLimit> fd_limit_; // only with a network
    Duration link_timeout_ = {};
    std::optional<WaitReporter> wait_reporter_;
    std::unique_ptr<link::ofi::DomainCache> domains_;
    std::unique_ptr<engine::Engine> engine_;
    plan::Rail first_rail_;           // with the address at which it is open
    os::Environment fabric_settings_; // with which that rail was opened
    SignalAddress signal_address_;
    bool is_reproducible_ = false; // both are read at the start: the program may change its environment
    bool shares_memory_ = true;
    std::unique_ptr<RemoteJobs> remote_jobs_;
    Ref<const comm::Group> world_;
    Ref<const comm::Group> self_;
    int clients_ = 0;
    bool is_finalized_ = false;
    bool is_idle_ = false;
    bool has_closed_links_ = false;
    std::optional<int> exit_status_; // once the process has begun to exit
    bool is_aborting_ = false;
    pid_t process_;
};

} // namespace moor::runtime
