// What a launcher tells each task through its environment.
#pragma once

#include "rpc/message_kinds.hpp"
#include "rpc/step_config.hpp"

#include <functional>

namespace moor::rpc {

// Sets a variable in a task's environment.
using VariableSetter = std::function<void(const char* name, const std::string& value)>;

// Sets MOOR_RANK_IFACE and MOOR_RANK_ADDR. They are empty if the node has no usable NIC.
void set_nic_variables(const plan::TaskBinding& task, const VariableSetter& set);

// The variables by which a PMIx or PMI-1 launcher can be recognized.
struct LauncherFingerprint {
    std::string pmix;
    std::string pmi;

    static LauncherFingerprint from(const os::Environment& environment);
};

// Tells a rank who it is and where its agent listens. It is an environment variable, so that it survives
// wrappers that close descriptors. It holds no secret. Any release can read what any other has written: the
// text is KEY=VALUE entries, joined by "+" and percent-encoded, and unknown keys are ignored.
struct RankEnv {
    static constexpr const char* variable = "MOOR_RANK_TICKET";

    Rank rank = 0;
    Rank size = 1;
    std::string socket = {};
    NetworkOptions network_options = {};
    std::vector<Rank> local_ranks = {};   // ascending
    LauncherFingerprint fingerprint = {}; // if a process's own differs, another launcher started it
    std::string slurm_step = {};          // "JOB.STEP"
    std::string scancel = {};             // where the node's Slurm has it
    bool has_pmix = false;                // the step was started with --mpi=pmix
    std::string agent_error = {};         // why the node has no agent
    int application = 0;
    Rank universe = 0;               // 0 if the launcher does not say
    int protocol = protocol_version; // the agent's

    // Returns nothing if the variable is unset, or is not in this form.
    static std::optional<RankEnv> from(const os::Environment& environment);

    // Sets the variable, and also MOOR_RANK and MOOR_RANK_COUNT for scripts.
    void export_variables(const VariableSetter& set) const;
};

// The options that this process's launcher was given, if any.
NetworkOptions own_network_options();

} // namespace moor::rpc
