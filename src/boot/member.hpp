// The membership of a rank that has an agent.
#pragma once

#include "base/mapping.hpp"
#include "boot/caller.hpp"
#include "boot/exit_messages.hpp"
#include "boot/membership.hpp"
#include "boot/pmix.hpp"
#include "boot/rail_messages.hpp"

#include <mutex>

namespace moor::boot {

// What a rank holds of its launcher.
struct Launcher {
    bool offers_pmix = false;
    std::unique_ptr<ProcessManager> manager = {}; // once it has been needed
    int application = 0;
    Rank universe = 0;
    std::string slurm_step = {};
    Descriptor claim = {};        // on the rank, against the programs that this one runs
    Descriptor hub_lifeline = {}; // if this rank started the hub
    bool is_expendable = false;   // the end of the job is an Error, and the process goes on

    // Has the launcher end the job. Without PMIx or PMI-1, that is a last resort: it loses the status.
    void abort(int status, bool last_resort) noexcept;

    // For a rank that exits because the hub has ended the job.
    void follow(int status) noexcept;
};

// While it lasts, libfabric cannot see its own selectors, which could rule out what the plan has chosen.
class HiddenFilters {
public:
    HiddenFilters();
    HiddenFilters(const HiddenFilters&) = delete;
    ~HiddenFilters();

private:
    std::vector<std::pair<const char*, std::string>> values_;
};

class Member final : public Membership {
public:
    // Null if the ranks are to regroup. Otherwise it takes over the launcher.
    static std::unique_ptr<Member> join(Descriptor agent, Rank rank, Launcher& launcher);

    const Identity& identity() const override { return identity_; }
    NodeId node_of(Rank rank) const override { return welcome_.placement.place_of(rank).node; }
    std::string node_name(NodeId node) const override;
    std::vector<std::uint64_t> sites() const override;
    const std::vector<Rank>& neighbours() const override { return neighbours_; }
    Descriptor take_shared_memory() override { return std::move(shared_memory_); }
    bool uses_network() const override { return welcome_.uses_network; }
    std::vector<plan::Rail> await_rails() override;
    plan::FabricAddress another_address() override;
    void announce(const plan::FabricAddress& address) override;
    plan::FabricAddress address_of(Rank rank) const override;
    void doubt_path(Rank rank, bool has_worked) override;
    void check_alive() override;
    void tell_agent(const Packet& packet) override { send(packet); }
    bool take_census_request() override { return std::exchange(is_in_census_, false); }
    std::string severance() const override { return severance_; }
    void begin_leaving() override;
    bool has_left(Duration patience) override;
    void go_idle() override;
    const std::set<Rank>& exited_ranks() const override { return exited_ranks_; }
    bool must_await_spawned_jobs() override;
    int await_spawned_jobs() override;
    void rejoin() override;
    [[noreturn]] void abort(int status, std::string_view message) override;

    // Valid after `await_rails`. 0 if the rail has no IP address.
    std::uint16_t probe_port() const;

    // Valid after `announce`. Null unless the job has several rails.
    RailLine* rail_line() { return rail_line_ ? &*rail_line_ : nullptr; }

private:
    Member(Descriptor agent, Launcher launcher);

    void send(const Packet& packet);
    std::optional<Frame> receive(Duration patience);
    Frame await(Kind kind);
    [[noreturn]] void obey(const End& end);
    plan::Lane own_lane() const;

    std::mutex mutex_; // guards the connection, for `abort`
    Caller agent_;
    Launcher launcher_;
    Identity identity_;
    Welcome welcome_;
    std::vector<Rank> neighbours_;
    Descriptor shared_memory_;
    Mapping plan_image_;
    std::optional<plan::Plan> plan_;
    Mapping directory_;
    std::optional<RailLine> rail_line_;
    std::optional<HiddenFilters> hidden_filters_; // until the endpoint is open
    bool released_ = false;
    std::set<Rank> exited_ranks_;
    SpawnedJobs spawned_jobs_;
    bool is_in_census_ = false;
    std::string severance_;
};

// Ends a rank whose job has ended. Its buffered output is kept; its exit handlers might call MPI.
[[noreturn]] void exit_rank(int status);

} // namespace moor::boot
