#include "rpc/rank_env.hpp"

#include "rpc/task_variables.hpp"
#include "util/error.hpp"

namespace moor::rpc {

void set_nic_variables(const plan::TaskBinding& task, const VariableSetter& set)
{
    set("MOOR_RANK_IFACE", task.interface);
    set("MOOR_RANK_ADDR", task.address ? task.address.host() : "");
}

LauncherFingerprint LauncherFingerprint::from(const os::Environment& environment)
{
    const auto value = [&](const char* name) { return os::get_variable(environment, name).value_or(""); };
    return {value("PMIX_NAMESPACE"), value("PMI_FD") + value("PMI_RANK") + value("PMI_SIZE")};
}

void RankEnv::export_variables(const VariableSetter& set) const
{
    set(variable, to_versioned_hex(encode(*this)));
    set("MOOR_RANK", std::to_string(rank));
    set("MOOR_RANK_COUNT", std::to_string(size));
}

std::optional<RankEnv> RankEnv::from(const os::Environment& environment)
{
    const auto text = os::get_variable(environment, variable);
    if (!text) {
        return std::nullopt;
    }
    try {
        return decode<RankEnv>(from_versioned_hex(*text));
    } catch (const Error& error) {
        fail(
            "cannot read {}: {}\n"
            "  likely cause: the launcher and this program's libmpi are from different releases of Moor\n"
            "  try: run the program with the libmpi that was installed with the Slurm plugin or with mpiexec",
            variable, error.what());
    }
}

NetworkOptions own_network_options()
{
    return RankEnv::from(without_inherited_task_variables(os::own_environment()))
        .value_or(RankEnv{})
        .network_options;
}

} // namespace moor::rpc
