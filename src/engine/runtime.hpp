// This process's engine, joined to its job. MPI_Init is one client of it, and each MPI session another.
#pragma once

#include "boot/environment.hpp"
#include "boot/membership.hpp"
#include "engine/descriptors.hpp"
#include "engine/engine.hpp"
#include "engine/group.hpp"
#include "engine/witness.hpp"

namespace moor::engine {

class Kin;

// Once started it lasts as long as the process, links and all, because ranks need not open and close
// their sessions in step: a peer may send to us while we have no client. Call it with the lock held.
class Runtime final : private Surroundings {
public:
    // The first call joins the job and opens the links. Throws an Error only if there is no job to end.
    static Runtime& acquire();

    enum class Parting {
        alone,    // others may never come: only has its own sends delivered
        together, // all ranks do this: waits for them, and for everything to be delivered
    };

    // Gives up one `acquire`. After the last, the process may exit in any way.
    void release(Parting parting);

    // Null before the first `acquire`.
    static Runtime* current() { return current_; }

    // Ends the job, even if the runtime was never started.
    [[noreturn]] static void abort(int status, std::string_view message);

    Engine& engine() { return *engine_; }
    Witness& witness() { return *witness_; }
    const boot::Identity& identity() const { return membership_->identity(); }
    std::string node_name() const;

    const Ref<const Group>& world() const { return world_; }
    const Ref<const Group>& self() const { return self_; }

    std::string describe(PeerId peer) const;

    // Whether this process or any member has MOOR_REPRODUCIBLE on.
    bool is_reproducible(const Group& group) const;

    // For dynamic processes. A process that was alone gets an agent when it first asks for it.
    const std::string& agent_socket();
    bool has_kin() const { return kin_ != nullptr; }
    Kin& kin();
    void expect_peers(); // after the roster has grown

    // Does nothing if this process has a network. `model` is another job's rail, or empty.
    void open_network(const plan::Rail& model, bool spans_nodes);

    ~Runtime();

private:
    Runtime();

    void open();
    std::unique_ptr<link::Link> open_rail(boot::Membership& membership);
    void go_idle();
    void leave();
    void pass_fence();
    void prepare_for_exit();
    static void at_exit(int status, void*);
    static void await_spawned_jobs(int status, void*);
    static const int last_exit_handler_;

    NodeId node_of(PeerId peer) const override;
    void doubt_path(PeerId peer, bool has_worked) override;
    void check_alive() override;
    void observe(const Focus& focus, Instant now) override;
    void report_fault(const link::Fault& fault) override;
    [[noreturn]] void give_up(std::string_view reason) override;
    [[noreturn]] void abort_job(std::string_view reason) override;
    bool is_foreign(PeerId peer) const { return peer >= PeerId(identity().size); }

    static inline Runtime* current_ = nullptr;

    std::unique_ptr<boot::Membership> membership_;
    std::optional<DescriptorBudget> descriptors_; // only with a network
    Duration link_timeout_ = {};
    std::optional<Witness> witness_;
    std::unique_ptr<Engine> engine_;
    plan::Rail first_rail_;             // with the address at which it is open
    boot::Environment fabric_settings_; // that it was opened with
    bool is_reproducible_ = false;      // both as the job began: the program may change its environment later
    bool shares_memory_ = true;
    std::unique_ptr<Kin> kin_;
    Ref<const Group> world_;
    Ref<const Group> self_;
    int clients_ = 0;
    bool has_left_ = false;
    bool is_idle_ = false;
    bool has_closed_links_ = false;
    std::optional<int> exit_status_; // once the process has begun to exit
    bool is_aborting_ = false;
    pid_t process_;
};

} // namespace moor::engine
