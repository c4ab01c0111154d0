#include "doctor/capture.hpp"

#include "agent/nic_assigner.hpp"
#include "os/host.hpp"
#include "planner/score.hpp"
#include "rpc/task_variables.hpp"
#include "util/error.hpp"
#include "util/hostlist.hpp"
#include "util/log.hpp"
#include "util/settings.hpp"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <algorithm>
#include <map>

namespace moor::doctor {
namespace {

// The job's own diagnosis of a dead path comes first: 30 s by default, against MOOR_LINK_TIMEOUT's 20 s.
constexpr int patience_in_timeouts = 10;

constexpr std::size_t max_kinds = 16;

// What the leader asks of a node. Two snapshots of a kind show which subnets such nodes share.
enum class Wanted : std::uint8_t { nothing, snapshot, snapshot_and_kind };

struct KindReply {
    std::optional<survey::NodeSnapshot> snapshot = {};
    std::optional<NodeKind> kind = {};

    void fields(auto& visit) { visit.all(snapshot, kind); }
};

std::string kernel_release()
{
    utsname host = {};
    uname(&host);
    return fmt::format("{} {} {}", host.sysname, host.release, host.machine);
}

std::string describe_hardware(const plan::NodeRecord& record, const survey::NodeSnapshot& snapshot)
{
    std::string text = kernel_release() + record.error;
    for (const plan::Interface& interface : record.interfaces) {
        if (planner::is_eligible(interface, true) &&
            (interface.device || planner::is_configured(interface))) {
            text += fmt::format(" {} {} {} {} {}", interface.label(), name_of(interface.state),
                                interface.speed, interface.mtu, interface.addresses.size());
        }
    }
    for (const plan::ProviderStack& stack : record.stacks) {
        text += " " + stack.provider;
    }
    for (const std::string& file : snapshot.files) {
        text += file.find("/fw_ver ") != std::string::npos ? file : "";
    }
    return text;
}

// Only the variables that tune Moor and the providers. Some of the latter hold the key of a job.
std::vector<std::string> network_variables(const os::Environment& environment)
{
    std::vector<std::string> kept;
    for (const std::string& entry : environment) {
        const std::string name = entry.substr(0, entry.find('='));
        const bool is_setting = std::ranges::any_of(
            settings::all(), [&](const settings::Setting* setting) { return name == setting->name; });
        if (is_setting || os::name_matches(entry, {"FI_*", "UCX_*", "PSM2_*", "PSM3_*", "SLINGSHOT_*"})) {
            const bool is_secret =
                os::name_matches(entry, {"*KEY*", "*UUID*", "*SECRET*", "*TOKEN*", "*PASSW*", "*VNI*"});
            kept.push_back(is_secret ? name + "=(hidden)" : entry);
        }
    }
    std::ranges::sort(kept);
    return kept;
}

// Whether this task will be the group's leader, by what the launcher says.
bool is_first_task(const os::Environment& environment)
{
    const os::Environment own = rpc::without_inherited_task_variables(environment);
    for (const char* name : {"MOOR_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"}) {
        if (const auto rank = os::get_variable(own, name)) {
            return rank == "0";
        }
    }
    return true;
}

} // namespace

Capture::Capture(const Options& options, const planner::NetworkChoice& dry_run, survey::NodeSnapshot own)
    : path_(options.capture),
      sources_(options.sources),
      patience_(patience_in_timeouts * options.timeout),
      shows_progress_(options.shows_progress),
      own_(std::move(own))
{
    sources_.environment = os::own_environment();
    os::set_variable(sources_.environment, "FI_LOG_LEVEL", "warn"); // the levels above it print settings
    own_.name = os::own_host_name();
    survey::add_own_devices(own_, agent::launcher_addresses(sources_.environment));
    hardware_ = describe_hardware(dry_run.job().nodes[0], own_);
    file_.policy = dry_run.job().policy;
    if (is_first_task(sources_.environment)) {
        own_kind_ = describe_kind();
        file_.kinds = {*own_kind_};
        file_.snapshots = {own_};
        try {
            save("joining the other nodes", {});
        } catch (const Error&) { // the next save fails too, and can then end all tasks
        }
    }
}

NodeKind Capture::describe_kind() const
{
    return {own_.name, kernel_release(), network_variables(sources_.environment),
            dump_fabric(sources_.environment, patience_)};
}

void Capture::run(NodeGroup& group, const NodeReport& own, Report& report)
{
    gather_kinds(group, own, report);
    if (group.is_leader()) {
        save("running the traffic", report);
        if (shows_progress_) {
            moor::report("doctor: checking the traffic of every protocol");
        }
    }
    run_traffic_job(group, sources_, patience_, report, [&](TrafficRun run) {
        file_.runs.push_back(std::move(run));
        save("running the traffic", report);
    });
}

void Capture::gather_kinds(NodeGroup& group, const NodeReport& own, const Report& report)
{
    std::string key = hardware_;
    for (const Fact& fact : own.facts) {
        key += " " + fact.value;
    }
    const std::vector<std::string> keys = group.gather(key);
    std::map<std::string, std::vector<std::string>> members;
    std::vector<Wanted> wanted;
    for (std::size_t node = 0; node < keys.size(); node++) {
        const bool has_room = members.size() < max_kinds || members.contains(keys[node]);
        const std::size_t place = has_room ? members[keys[node]].size() : SIZE_MAX;
        wanted.push_back(place == 0   ? Wanted::snapshot_and_kind
                         : place == 1 ? Wanted::snapshot
                                      : Wanted::nothing);
        if (has_room) {
            members[keys[node]].push_back(report.nodes[node].node);
        }
    }

    own_.name = own.node;
    KindReply reply;
    if (const Wanted asked = group.scatter(wanted); asked != Wanted::nothing) {
        reply.snapshot = own_;
        if (asked == Wanted::snapshot_and_kind) {
            reply.kind = own_kind_ ? *own_kind_ : describe_kind();
        }
    }
    std::vector<KindReply> replies = group.gather(reply);
    file_.kinds.clear();
    file_.snapshots.clear();
    for (std::size_t node = 0; node < replies.size(); node++) {
        if (replies[node].snapshot) {
            file_.snapshots.push_back(std::move(*replies[node].snapshot));
        }
        if (replies[node].kind) {
            file_.kinds.emplace_back(std::move(*replies[node].kind)).nodes = fold_names(members[keys[node]]);
        }
    }
}

void Capture::save(std::string stage, const Report& report)
{
    file_.stage = std::move(stage);
    write_capture(path_, file_, report);
}

} // namespace moor::doctor
