// The policy: what the user and the site asked for, merged from options, variables and plugstack.conf.
#pragma once

#include "plan/selector.hpp"

#include <functional>

namespace moor::plan {

struct PolicySources {
    // The launcher's options, if given. `--moor-explain` with no value is an empty string.
    std::optional<std::string> iface;
    std::optional<std::string> provider;
    std::optional<std::string> explain;

    std::vector<std::string> environment; // the job's environment, as "NAME=value"
    std::vector<std::string> site;        // the plugin's arguments in plugstack.conf

    // See os::other_gpu_vendor. It is called only if a setting asks for GPUs, and may be null.
    std::function<std::string()> other_gpu_vendor = {};
};

enum class Explain : std::uint8_t { off, text, json };

constexpr auto names_of(Explain)
{
    return std::array{"off", "text", "json"};
}

// Whether one setting was honoured or ignored, for the explanation.
struct SettingNote {
    std::string setting; // as it was typed
    bool honoured = false;
    std::string remark;

    void fields(auto& visit)
    {
        visit("setting", setting);
        visit("honoured", honoured);
        visit("remark", remark);
    }
};

struct Policy {
    Selector interfaces;
    Selector providers;
    Selector deny;
    std::optional<PortRange> ports; // none leaves it to Slurm's reserved ports, or to the kernel
    std::string ports_origin;
    std::string provider_path; // FI_PROVIDER_PATH
    bool fallback = true;
    bool bind = false;
    bool shared_memory = true;
    Explain explain = Explain::off;

    std::vector<SettingNote> notes;
    std::vector<std::string> warnings; // misspelt names and unsupported GPUs; the job goes on
    std::vector<std::string> errors;   // values that cannot be read; an MPI job must stop

    void fields(auto& visit)
    {
        visit("interfaces", interfaces);
        visit("providers", providers);
        visit("deny", deny);
        visit("ports", ports);
        visit("ports_origin", ports_origin);
        visit("provider_path", provider_path);
        visit("fallback", fallback);
        visit("bind", bind);
        visit("shared_memory", shared_memory);
        visit("explain", explain);
        visit("notes", notes);
        visit("warnings", warnings);
        visit("errors", errors);
    }
};

// The precedence is: a launcher's option, a MOOR_ setting, another MPI's setting, the site's default. Bad
// input never throws, since the step may not use Moor at all. It is recorded in `errors` and `warnings`.
Policy read_policy(const PolicySources& sources);

// libfabric filters its provider list by these variables. That would hide providers which the policy has
// chosen in spite of them, or which the explanation should list. So a process unsets them before it loads
// libfabric.
inline constexpr std::array libfabric_filters = {"FI_PROVIDER",  "FI_TCP_IFACE",     "FI_NET_IFACE",
                                                 "FI_UDP_IFACE", "FI_SOCKETS_IFACE", "FI_VERBS_IFACE"};

} // namespace moor::plan
