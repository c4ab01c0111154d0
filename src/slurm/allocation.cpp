#include "slurm/allocation.hpp"

#include "os/affinity.hpp"
#include "os/kernel_file.hpp"
#include "os/port_lock.hpp"
#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

namespace moor::slurm {
namespace {

class SlurmVariables {
public:
    explicit SlurmVariables(const os::Environment& environment, std::string suffix = "")
        : environment_(environment), suffix_(std::move(suffix))
    {
    }

    std::string text(std::string_view name) const
    {
        return os::get_variable(environment_, fmt::format("SLURM_{}{}", name, suffix_)).value_or("");
    }

    int number(std::string_view name, int least = 0) const
    {
        return std::clamp<std::int64_t>(parse_integer(text(name)).value_or(least), least, INT32_MAX);
    }

private:
    const os::Environment& environment_;
    std::string suffix_;
};

Allocation::Component read_component(const SlurmVariables& slurm)
{
    return {slurm.text("JOB_ID"),
            slurm.text("JOB_NODELIST"),
            parse_node_counts(slurm.text("TASKS_PER_NODE")),
            parse_node_counts(slurm.text("JOB_CPUS_PER_NODE")),
            slurm.number("CPUS_PER_TASK", 1),
            !(slurm.text("GPUS_PER_TASK") + slurm.text("NTASKS_PER_GPU") + slurm.text("GPUS")).empty()};
}

// In a heterogeneous job, the variables without a _HET_GROUP_ suffix may describe the first component,
// nothing, or the submitter's job.
std::vector<Allocation::Component> read_components(const os::Environment& environment)
{
    const SlurmVariables slurm(environment);
    std::vector<Allocation::Component> components;
    for (int group = 0; group < slurm.number("HET_SIZE"); group++) {
        auto component = read_component(SlurmVariables(environment, fmt::format("_HET_GROUP_{}", group)));
        if (component.nodes.empty()) {
            break;
        }
        components.push_back(std::move(component));
    }
    // The parts of a heterogeneous step within an ordinary job all have that job's id.
    if (components.size() > 1 &&
        std::ranges::count(components, slurm.text("JOB_ID"), &Allocation::Component::job) == 1) {
        return components;
    }
    return {read_component(slurm)};
}

// slurmstepd's process title is "slurmstepd: [JOB.STEP]". Returns "JOB.STEP]", or nothing if /proc hides it.
std::string step_of_task(pid_t task)
{
    constexpr std::string_view start = "slurmstepd: [";
    const std::string title = os::read_kernel_file(fmt::format("/proc/{}/cmdline", os::parent_of(task)));
    return title.starts_with(start) ? title.substr(start.size()) : "";
}

// Whether the step's variables were inherited from the submitter. No variable says which job a step belongs
// to. In doubt the answer is no, because tasks that were mistaken for batch scripts would each run alone.
bool is_submitters_step(const SlurmVariables& slurm)
{
    // A batch script has SLURM_GTIDS=0, which a task has only if it is alone on its node.
    const std::vector<Rank> tasks = parse_node_counts(slurm.text("STEP_TASKS_PER_NODE"));
    if (slurm.text("GTIDS") == "0" && !tasks.empty() && std::ranges::count(tasks, 1) == 0) {
        return true;
    }
    const std::vector<std::string> owner = split(step_of_task(slurm.number("TASK_PID")), ".]");
    if (owner.size() < 2 || !parse_integer(owner[0])) {
        return false;
    }
    // The tasks of a heterogeneous job all have the id of its first component.
    return owner[1] == "batch" || (owner[0] != slurm.text("JOB_ID") && slurm.text("HET_SIZE").empty());
}

bool asks_for_gpus(const std::string& entry)
{
    const std::string_view name = std::string_view(entry).substr(0, entry.find('='));
    return name.starts_with("SLURM_") &&
           (name.find("_GPU") != std::string::npos ||
            (name.starts_with("SLURM_TRES_PER_TASK") && entry.find("gres") != std::string::npos));
}

} // namespace

std::vector<Rank> parse_node_counts(std::string_view text)
{
    constexpr std::int64_t max_count = 1 << 20;
    std::vector<Rank> counts;
    for (const std::string& run : split(text, ",")) {
        const std::vector<std::string> numbers = split(run, "(x)");
        const std::int64_t count = numbers.empty() ? 0 : parse_integer(numbers[0]).value_or(0);
        const std::int64_t nodes = numbers.size() == 1   ? 1
                                   : numbers.size() == 2 ? parse_integer(numbers[1]).value_or(0)
                                                         : 0;
        if (count < 1 || count > max_count || nodes < 1 || nodes > max_count - std::ssize(counts)) {
            return {};
        }
        counts.insert(counts.end(), nodes, count);
    }
    return counts;
}

std::vector<Rank> parse_task_list(std::string_view text, std::string_view separator)
{
    std::vector<Rank> ranks;
    for (const std::string& word : split(text, separator)) {
        const auto rank = parse_integer(word);
        if (!rank || *rank <= (ranks.empty() ? -1 : ranks.back()) || *rank > INT32_MAX) {
            return {};
        }
        ranks.push_back(static_cast<Rank>(*rank));
    }
    return ranks;
}

SlurmStep SlurmStep::from(const os::Environment& environment)
{
    const SlurmVariables slurm(environment);
    SlurmStep step;
    step.id = slurm.text("STEP_ID");
    step.tasks = slurm.number("STEP_NUM_TASKS");
    step.nodes = slurm.number("STEP_NUM_NODES");
    step.rank = slurm.number("PROCID");
    step.local_ranks = parse_task_list(slurm.text("GTIDS"));
    step.has_terminal = !slurm.text("PTY_PORT").empty();
    step.reserved_ports = os::parse_port_list(slurm.text("STEP_RESV_PORTS"));
    step.launch_address = IpAddress::parse(slurm.text("LAUNCH_NODE_IPADDR"));
    for (const auto& address : {IpAddress::parse(slurm.text("SRUN_COMM_HOST")), step.launch_address}) {
        if (address && (step.srun_addresses.empty() || step.srun_addresses.front() != *address)) {
            step.srun_addresses.push_back(*address);
        }
    }
    return step;
}

Allocation Allocation::from(const os::Environment& environment)
{
    const SlurmVariables slurm(environment);
    Allocation allocation;
    allocation.job = slurm.text("JOB_ID");
    allocation.node_name = os::get_variable(environment, "SLURMD_NODENAME").value_or("");
    allocation.cpus_per_task = slurm.number("CPUS_PER_TASK", 1);
    allocation.has_gpus = std::ranges::any_of(environment, asks_for_gpus);
    allocation.components = read_components(environment);
    std::erase_if(allocation.components, [](const Component& component) { return component.nodes.empty(); });
    if (slurm.number("STEP_NUM_TASKS") > 0 && !is_submitters_step(slurm)) {
        allocation.step = SlurmStep::from(environment);
    }
    return allocation;
}

bool Allocation::is_own_step(std::string_view name) const
{
    const auto is_of = [&](const std::string& id) { return name == id + "." + step->id; };
    return step && (is_of(job) || std::ranges::any_of(components, is_of, &Component::job));
}

// Slurm 22.05 gives the components' ids only under their old name, with PACK for HET.
std::string step_names(const os::Environment& environment)
{
    const std::string step = SlurmVariables(environment).text("STEP_ID");
    std::vector<std::string> names;
    for (const std::string& entry : environment) {
        if (os::name_matches(entry, {"SLURM_JOB_ID", "SLURM_JOB_ID_*_GROUP_*"})) {
            add_once(names, entry.substr(entry.find('=') + 1) + "." + step);
        }
    }
    return join(names, ",");
}

std::string command_beside(pid_t process, std::string_view name)
{
    std::error_code ignored;
    const auto program = std::filesystem::read_symlink(fmt::format("/proc/{}/exe", process), ignored);
    return program.parent_path().parent_path() / "bin" / name;
}

Rank default_universe(const os::Environment& environment, Rank size)
{
    std::int64_t slots = 0;
    const Allocation allocation = Allocation::from(environment);
    for (const Allocation::Component& component : allocation.components) {
        for (const Rank cpus : component.cpus_per_node) {
            slots += cpus / component.cpus_per_task;
        }
    }
    if (allocation.components.empty()) {
        slots = os::cpus_of(getpid()).size();
    }
    return std::clamp<std::int64_t>(slots, size, INT32_MAX);
}

} // namespace moor::slurm
