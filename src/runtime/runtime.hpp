// This process's engine, joined to its job. MPI_Init is one client of it, and each MPI session another.
#pragma once

#include "client/job_client.hpp"
#include "comm/group.hpp"
#include "engine/engine.hpp"
#include "os/environment.hpp"
#include "runtime/fd_limit.hpp"
#include "runtime/wait_reporter.hpp"

namespace moor::runtime {

class RemoteJobs;

// Once started it lasts as long as the process, links and all, because ranks need not open and close
// their sessions in step: a peer may send to us while we have no client. Call it with the lock held.
class Runtime final : private engine::RuntimeHooks {
public:
    // The first call joins the job and opens the links. Throws an Error only if there is no job to end.
    static Runtime& acquire();

    enum class ReleaseMode {
        local,      // others may never come: only has its own sends delivered
        collective, // all ranks do this: waits for them, and for everything to be delivered
    };

    // Gives up one `acquire`. After the last, the process may exit in any way.
    void release(ReleaseMode parting);

    // Null before the first `acquire`.
    static Runtime* current() { return current_; }

    // Ends the job, even if the runtime was never started.
    [[noreturn]] static void abort(int status, std::string_view message);

    engine::Engine& engine() { return *engine_; }
    WaitReporter& wait_reporter() { return *wait_reporter_; }
    const client::Identity& identity() const { return membership_->identity(); }
    std::string node_name() const;

    const Ref<const comm::Group>& world() const { return world_; }
    const Ref<const comm::Group>& self() const { return self_; }

    std::string describe(PeerId peer) const;

    // Whether this process or any member has MOOR_REPRODUCIBLE on.
    bool is_reproducible(const comm::Group& group) const;

    // For dynamic processes. A process that was alone gets an agent when it first asks for it.
    const std::string& agent_socket();
    bool has_remote_jobs() const { return remote_jobs_ != nullptr; }
    RemoteJobs& remote_jobs();
    void update_fd_limit(); // after the roster has grown

    // Does nothing if this process has a network. `model` is another job's rail, or empty.
    void open_network(const plan::Rail& model, bool spans_nodes);

    ~Runtime();

private:
    Runtime();

    void open();
    std::unique_ptr<link::Link> open_rail(client::JobClient& membership);
    void go_idle();
    void leave();
    void pass_fence();
    void prepare_for_exit();
    static void at_exit(int status, void*);
    static void await_spawned_jobs(int status, void*);
    static const int last_exit_handler_;

    NodeId node_of(PeerId peer) const override;
    void report_stalled_path(PeerId peer, bool has_worked) override;
    void check_alive() override;
    void report_wait(const engine::WaitState& focus, Instant now) override;
    void report_fault(const link::Fault& fault) override;
    [[noreturn]] void fail_job(std::string_view reason) override;
    [[noreturn]] void abort_job(std::string_view reason) override;
    bool is_foreign(PeerId peer) const { return peer >= PeerId(identity().size); }

    static inline Runtime* current_ = nullptr;

    std::unique_ptr<client::JobClient> membership_;
    std::optional<FdLimit> fd_limit_; // only with a network
    Duration link_timeout_ = {};
    std::optional<WaitReporter> wait_reporter_;
    std::unique_ptr<engine::Engine> engine_;
    plan::Rail first_rail_;           // with the address at which it is open
    os::Environment fabric_settings_; // that it was opened with
    bool is_reproducible_ = false;    // both as the job began: the program may change its environment later
    bool shares_memory_ = true;
    std::unique_ptr<RemoteJobs> remote_jobs_;
    Ref<const comm::Group> world_;
    Ref<const comm::Group> self_;
    int clients_ = 0;
    bool has_left_ = false;
    bool is_idle_ = false;
    bool has_closed_links_ = false;
    std::optional<int> exit_status_; // once the process has begun to exit
    bool is_aborting_ = false;
    pid_t process_;
};

} // namespace moor::runtime
