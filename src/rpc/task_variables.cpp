#include "rpc/task_variables.hpp"

#include "rpc/rank_env.hpp"
#include "util/parse_values.hpp"

#include <sys/stat.h>

#include <fmt/core.h>

#include <algorithm>

namespace moor::rpc {
namespace {

// The Slurm job and step for which the task's variables were set. They are "none" if mpiexec ran outside
// Slurm.
constexpr const char* recorded_job = "MOOR_RANK_JOB";
constexpr const char* recorded_step = "MOOR_RANK_STEP";

constexpr const char* redirected_pmi_id = "MOOR_RANK_PMI_ID";

constexpr std::string_view slurm_namespace = "slurm.pmix.";

void drop_pmi_server(os::Environment& environment)
{
    os::unset_variables(environment, {"PMI_FD", "PMI_PORT", "PMI_ID", "PMI_JOBID"});
}

void drop_pmi(os::Environment& environment)
{
    drop_pmi_server(environment);
    os::unset_variables(environment, {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"});
}

void drop_pmix(os::Environment& environment)
{
    os::unset_variables(environment, {"PMIX_NAMESPACE", "PMIX_RANK", "PMIX_ID", "PMIX_SERVER_URI*"});
}

// A wrapper may have removed Slurm's variables, so a missing one does not count as changed.
bool is_in_later_step(const os::Environment& environment)
{
    const auto has_changed = [&](const char* recorded, const char* name) {
        const auto before = os::get_variable(environment, recorded);
        const auto now = os::get_variable(environment, name);
        return before && now && before != now;
    };
    return has_changed(recorded_job, "SLURM_JOB_ID") || has_changed(recorded_step, "SLURM_STEP_ID");
}

// Left alone, they would describe the batch script, or the step that started one proxy on each node.
void replace_slurm_variables(os::Environment& environment, const TaskPosition& position)
{
    const slurm::Allocation slurm = slurm::Allocation::from(environment);
    if (slurm.job.empty()) {
        return;
    }
    os::unset_variables(environment, {"SLURM_GTIDS", "SLURM_STEP_TASKS_PER_NODE"});
    os::set_variables(environment, {fmt::format("SLURM_PROCID={}", position.rank),
                                    fmt::format("SLURM_LOCALID={}", position.local_rank()),
                                    fmt::format("SLURM_NTASKS={}", position.size),
                                    fmt::format("SLURM_NPROCS={}", position.size)});
    if (!slurm.step) {
        os::unset_variables(environment, {"SLURM_STEP_*", "SLURM_STEPID"});
    } else if (position.size >
               slurm.step->tasks) { // never fewer, or a nested mpiexec would think itself alone
        os::set_variable(environment, "SLURM_STEP_NUM_TASKS", std::to_string(position.size));
    }
}

} // namespace

std::size_t TaskPosition::local_rank() const
{
    return std::ranges::lower_bound(local_ranks, rank) - local_ranks.begin();
}

void set_position_variables(const TaskPosition& position, const os::Environment& environment,
                            const VariableSetter& set)
{
    const std::string job = os::get_variable(environment, "SLURM_JOB_ID").value_or("none");
    const std::string step = os::get_variable(environment, "SLURM_STEP_ID").value_or("none");
    set(recorded_job, job);
    set(recorded_step, step);
    set("MOOR_LOCAL_RANK", std::to_string(position.local_rank()));
    set("MOOR_LOCAL_COUNT", std::to_string(position.local_ranks.size()));
}

void replace_task_variables(os::Environment& environment, const TaskPosition& position)
{
    drop_moor_task_variables(environment);
    drop_pmi(environment);
    drop_pmix(environment);
    replace_slurm_variables(environment, position);

    const VariableSetter set = [&](const char* name, const std::string& value) {
        os::set_variable(environment, name, value);
    };
    set_position_variables(position, environment, set);
    set("PMI_RANK", std::to_string(position.rank));
    set("PMI_SIZE", std::to_string(position.size));
    set("MPI_LOCALRANKID", std::to_string(position.local_rank()));
    set("MPI_LOCALNRANKS", std::to_string(position.local_ranks.size()));
}

void redirect_pmi(os::Environment& environment, const PmiAddress& address, Rank rank)
{
    drop_pmi_server(environment);
    drop_pmix(environment);
    os::set_variables(environment,
                      {fmt::format("{}={}", redirected_pmi_id, address.id),
                       fmt::format("PMI_ID={}", address.id),
                       fmt::format("PMI_PORT=127.0.0.1:{}", address.port),
                       fmt::format("PMIX_NAMESPACE=moor.{}", address.id), fmt::format("PMIX_RANK={}", rank),
                       fmt::format("PMIX_SERVER_URI21=moor.0;tcp4://127.0.0.1:{}", address.port)});

    // MPICH 5 refuses to choose between PMI and PMIx. These components of Open MPI 4 would make the task a
    // singleton.
    os::set_variables(environment, {"MPIR_CVAR_PMI_VERSION=1", "OMPI_MCA_schizo=^orte,slurm"});
}

std::vector<const char*> redirected_pmi_variables(const os::Environment& environment)
{
    const auto id = os::get_variable(environment, redirected_pmi_id);
    if (!id) {
        return {};
    }
    std::vector<const char*> names = {redirected_pmi_id, "MPIR_CVAR_PMI_VERSION", "OMPI_MCA_schizo"};
    if (os::get_variable(environment, "PMI_ID") == id) {
        names.insert(names.end(), {"PMI_ID", "PMI_PORT"});
    }
    if (os::get_variable(environment, "PMIX_NAMESPACE") == "moor." + *id) {
        names.insert(names.end(), {"PMIX_NAMESPACE", "PMIX_RANK", "PMIX_SERVER_URI21"});
    }
    return names;
}

void drop_moor_task_variables(os::Environment& environment)
{
    for (const char* name : redirected_pmi_variables(environment)) {
        os::unset_variable(environment, name);
    }
    const auto repeats = [&](const char* name, const char* moor_name) {
        return os::get_variable(environment, name) &&
               os::get_variable(environment, name) == os::get_variable(environment, moor_name);
    };
    if (repeats("PMI_RANK", "MOOR_RANK") && repeats("PMI_SIZE", "MOOR_RANK_COUNT") &&
        repeats("MPI_LOCALRANKID", "MOOR_LOCAL_RANK") && !os::get_variable(environment, "PMI_FD") &&
        !os::get_variable(environment, "PMI_PORT")) {
        drop_pmi(environment);
    }
    os::unset_variables(environment, {"MOOR_RANK*", "MOOR_LOCAL_*"});
}

os::Environment without_inherited_task_variables(os::Environment environment)
{
    if (is_in_later_step(environment)) {
        drop_moor_task_variables(environment);
    }
    const slurm::Allocation slurm = slurm::Allocation::from(environment);
    if (slurm.job.empty()) {
        return environment;
    }
    const std::string pmix = os::get_variable(environment, "PMIX_NAMESPACE").value_or("");
    if (pmix.starts_with(slurm_namespace) && !is_pmix_of_step(pmix, slurm)) {
        drop_pmix(environment);
    }
    // srun --mpi=pmi2 puts its step in PMI_JOBID. If that is stale but the PMI socket is open, a later
    // launcher has opened the socket and left the variable alone.
    const auto pmi = os::get_variable(environment, "PMI_JOBID");
    if (pmi && !slurm.is_own_step(*pmi) && !pmi_socket_id(environment) &&
        !os::get_variable(environment, "PMI_PORT")) {
        drop_pmi(environment);
    }
    return environment;
}

std::optional<std::string> pmi_socket_id(const os::Environment& environment)
{
    const auto number = parse_integer(os::get_variable(environment, "PMI_FD").value_or(""));
    struct stat status = {};
    if (!number || fstat(*number, &status) != 0 || !S_ISSOCK(status.st_mode)) {
        return std::nullopt;
    }
    return std::to_string(status.st_ino);
}

bool is_pmix_of_step(std::string_view pmix_namespace, const slurm::Allocation& allocation)
{
    return pmix_namespace.starts_with(slurm_namespace) &&
           allocation.is_own_step(pmix_namespace.substr(slurm_namespace.size()));
}

} // namespace moor::rpc
