#include "agent/run.hpp"

#include "agent/nic_assigner.hpp"
#include "link/shm/segment.hpp"
#include "os/host.hpp"
#include "os/mapping.hpp"
#include "plan/providers.hpp"
#include "planner/gpu_locality.hpp"
#include "planner/make_record.hpp"
#include "planner/nic_assignment.hpp"
#include "survey/survey.hpp"
#include "util/error.hpp"

namespace moor::agent {
namespace {

// Derives a run's job id or token from the step's, by SplitMix64. Ranks and counters are added to these
// numbers, so those of two runs must be far apart.
std::uint64_t mix_with_run(std::uint64_t seed, int run)
{
    std::uint64_t number = seed + run * 0x9e3779b97f4a7c15;
    number = (number ^ number >> 30) * 0xbf58476d1ce4e5b9;
    number = (number ^ number >> 27) * 0x94d049bb133111eb;
    return number ^ number >> 31;
}

} // namespace

using rpc::Kind;

Run::Run(AgentContext context, rpc::BeginRun begin)
    : context_(context),
      begin_(std::move(begin)),
      rank_status_(context.loop, context.hub, context.ranks, context.config, number(), [this] {
          return link_monitor_ ? link_monitor_->nic_reports() : std::vector<rpc::NicReport>();
      })
{
    const rpc::HubContact& contact = context_.config.hub_contact;
    join_reply_ = {JobId{mix_with_run(contact.id, number())}, mix_with_run(contact.token, number()),
                   context_.config.node_name, begin_.placement};
    join_reply_.host_id = os::host_id_of(join_reply_.node_name);
    join_reply_.agent_socket = context_.config.socket;
    join_reply_.spawn_id = number() == 1 ? context_.config.spawn_info.spawn_id : 0;
    join_reply_.wants_streams = context_.config.task_parent != rpc::TaskParent::agent;
    if (begin_.request.late_after > Duration::zero()) {
        late_deadline_ = context_.loop.after(begin_.request.late_after, [this] { report_late(); });
    }
}

void Run::admit(LocalRank& local)
{
    const rpc::Join request = std::exchange(local.request, {});
    local.state = LocalRank::State::active;
    if (joined_++ == 0) {
        prepare(local, request);
    } else if (is_prepared_ && !accepts_settings(request)) {
        return;
    }
    if (!is_prepared_) {
        return; // the job is being ended
    }
    local.gpus = planner::gpus_of_task(inventory_.gpus, request.gpu_access);
    has_gpu_ranks_ = has_gpu_ranks_ || !local.gpus->empty();
    local.send(join_reply_, shared_memory_);
    if (plan_) {
        local.send(Kind::plan_file, plan_);
    }
    fence_.send_exited_ranks(local);
    if (joined_ == context_.ranks.size()) {
        late_deadline_ = {};
        shared_memory_ = {};
    }
    send_description_if_ready();
}

void Run::prepare(LocalRank& local, const rpc::Join& first)
{
    phase_began_ = Clock::now();
    policy_ = context_.config.network_options.policy(first.environment);
    link_timeout_ = first.link_timeout;
    if (!accepts_policy(policy_)) {
        return;
    }

    const int ranks = context_.ranks.size();
    const rpc::SpawnInfo::NetworkScope scope = context_.config.spawn_info.network_scope;
    policy_.shared_memory = policy_.shared_memory && scope != rpc::SpawnInfo::NetworkScope::own_node;
    join_reply_.uses_network =
        begin_.nodes > 1 || !policy_.shared_memory || scope != rpc::SpawnInfo::NetworkScope::own_job;
    node_settings_ = shared_settings(first, settings::Scope::node);
    job_settings_ = shared_settings(first, settings::Scope::job);
    join_reply_.shares_memory = ranks > 1 && policy_.shared_memory;
    if (join_reply_.shares_memory) {
        shared_memory_ = os::create_memfd(link::shm::segment_size(ranks));
    }
    inventory_.name = context_.config.node_name;
    if (join_reply_.uses_network) { // the prober takes longest, so it starts first
        const prober::ProbeId probe_id = {join_reply_.token, begin_.node};
        context_.fork_server = std::make_shared<ForkServer>(
            context_.loop, local.mpi_process.id(), number(),
            [&](const os::Descriptor& socket) { local.send(Kind::start_fork_server, socket); });
        probers_.emplace(context_.loop, context_.fork_server, first, probe_id, context_.config.size);
        probers_->list_providers([this](const ProviderListing& listing) { complete_description(listing); });
    }
    if (join_reply_.uses_network || policy_.explain != plan::Explain::off) {
        inventory_ = survey_node(context_.config, policy_);
        survey::add_gpus(inventory_, policy_);
        end_phase("survey");
    }
    if (!join_reply_.uses_network) {
        description_ = {planner::make_record(inventory_, {}, policy_, {})};
    }
    is_prepared_ = true;
}

plan::SharedSettings Run::shared_settings(const rpc::Join& request, settings::Scope scope) const
{
    os::Environment values = plan::shared_moor_settings(request.environment, scope);
    if (join_reply_.uses_network) {
        os::set_variables(values, plan::shared_fabric_settings(request.environment, std::nullopt));
    }
    return {request.rank, context_.config.node_name, std::move(values)};
}

// Aborts the job and returns false if the policy has errors.
bool Run::accepts_policy(const plan::Policy& policy)
{
    if (!policy.errors.empty()) {
        const std::string where = begin_.nodes > 1 ? "\n  seen on " + context_.config.node_name : "";
        context_.hub.send(rpc::Abort{1, policy.errors.front() + where});
    }
    return policy.errors.empty();
}

// Aborts the job and returns false if a later rank's settings conflict with the first rank's.
bool Run::accepts_settings(const rpc::Join& later)
{
    if (const auto difference =
            find_difference(node_settings_, shared_settings(later, settings::Scope::node))) {
        context_.hub.send(rpc::Abort{1, *difference});
        return false;
    }
    if (!join_reply_.uses_network) {
        return true;
    }
    const plan::Policy own = context_.config.network_options.policy(later.environment);
    if (!accepts_policy(own)) {
        return false;
    }
    compare_selection(later.rank, own);
    return true;
}

void Run::compare_selection(Rank rank, const plan::Policy& own)
{
    const auto compare = [&](const std::string& origin, const std::string& node_origin, const char* advice) {
        if (origin != node_origin) {
            context_.hub.send(rpc::Warning{fmt::format(
                "rank {} on {} selects {}, but a node's ranks share one selection, here {}\n  try: {}", rank,
                context_.config.node_name, origin.empty() ? "nothing" : origin,
                node_origin.empty() ? "nothing" : node_origin, advice)});
        }
    };
    constexpr const char* one_list = "the same list for all ranks; Moor gives each the nearest NIC in it";
    compare(own.interfaces.origin, policy_.interfaces.origin, one_list);
    compare(own.providers.origin, policy_.providers.origin, one_list);
    compare(own.ports_origin, policy_.ports_origin, "one range with enough ports for all ranks of the node");
}

void Run::report_late()
{
    rpc::LateRanks late;
    for (const LocalRank& local : context_.ranks) {
        if (local.run < number()) {
            late.ranks.push_back(local.rank);
        }
    }
    context_.hub.send(late);
}

void Run::complete_description(const ProviderListing& listing)
{
    end_phase("libfabric");
    plan::NodeRecord node = planner::make_record(inventory_, listing.entries, policy_, {});
    node.provider_hint = listing.hint;
    node.lock_limit = listing.lock_limit;
    if (!listing.error.empty()) {
        node.error = listing.error;
    } else {
        context_.ports.allocate(node, policy_, inventory_);
    }
    description_ = {std::move(node)};
    send_description_if_ready();
}

// This waits until all ranks have joined if the explanation must show their CPUs, or if their GPUs decide
// between NICs: a wrapper may choose a rank's GPU at any time before that.
void Run::send_description_if_ready()
{
    const bool explains = policy_.explain != plan::Explain::off;
    if (!description_ || ((explains || has_gpu_ranks_) && joined_ < context_.ranks.size())) {
        return;
    }
    if (explains) {
        description_->node.tasks = tasks();
    }
    description_->settings = job_settings_;
    description_->node.host_id = join_reply_.host_id;
    description_->has_remote_peers =
        context_.config.spawn_info.network_scope == rpc::SpawnInfo::NetworkScope::other_nodes;
    if (begin_.node == NodeId{}) {
        description_->policy = policy_;
        description_->phases = phases_;
        description_->link_timeout = link_timeout_;
        description_->step = slurm::StepIdentity::from(context_.config.environment);
    }
    context_.hub.send(*std::exchange(description_, std::nullopt));
}

std::vector<plan::TaskBinding> Run::tasks() const
{
    std::vector<plan::TaskBinding> tasks = context_.assignments;
    for (std::size_t local = 0; local < tasks.size(); local++) {
        if (const CpuSet& cpus = context_.ranks[local].cpus; !cpus.empty()) {
            tasks[local].cpus = cpus;
        }
        if (const auto& gpus = context_.ranks[local].gpus; gpus && *gpus != tasks[local].gpus) {
            tasks[local] = {tasks[local].cpus, "", {}, *gpus}; // its NIC was chosen for other GPUs
        }
    }
    return tasks;
}

void Run::on_hub_message(const rpc::Frame& frame)
{
    if (held_) {
        held_->push_back(frame);
        return;
    }
    failover_relay_.on_hub_message(frame);
    fence_.on_hub_message(frame);
    if (frame.kind == Kind::open_endpoints && probers_) {
        open_endpoints(frame.as<rpc::OpenEndpoints>());
    } else if (frame.kind == Kind::probe_request && probers_) {
        probers_->probe(frame.as<rpc::ProbeRequest>(), inventory_);
    } else if (frame.kind == Kind::close_endpoints && probers_) {
        has_released_ranks_ ? probers_->close() : close_trial_endpoints();
    } else if (frame.kind == Kind::commit_plan && probers_) {
        close_trial_endpoints([this, image = frame.as<rpc::CommitPlan>().image] { commit_plan(image); });
    } else if ((frame.kind == Kind::standby_rails_probed || frame.kind == Kind::fence_complete) && probers_) {
        probers_->stop_prober();
    } else if (frame.kind == Kind::address_table) {
        has_released_ranks_ = true;
        const os::Descriptor table = os::create_sealed_memfd(frame.as<rpc::AddressTable>().image);
        for (LocalRank& local : context_.ranks) {
            local.send(Kind::address_table_file, table);
        }
    } else if (link_monitor_) {
        link_monitor_->on_hub_message(frame);
    }
    rank_status_.on_hub_message(frame);
}

void Run::open_endpoints(const rpc::OpenEndpoints& request)
{
    const auto on_result = [this](const auto& result) {
        std::visit([this](const auto& message) { context_.hub.send(message); }, result);
    };
    // A UDP provider gets a port of its own. A peer's first heartbeat may arrive before this prober has
    // exited, and would crash ofi_rxd.
    const bool is_udp = plan::provider_of(request.provider).protocol == "UDP";
    probers_->open(request, is_udp ? context_.ports.second_probe_port() : context_.ports.probe_port(),
                   planner::map_tasks_to_nics(inventory_.interfaces, request.nics, tasks()), on_result);
}

// A NIC may have only as many contexts as the node has ranks. So during start-up, nothing that makes the
// ranks open endpoints may reach them until the prober's are closed.
void Run::close_trial_endpoints(std::function<void()> next)
{
    held_.emplace();
    probers_->close([this, next = std::move(next)] {
        const std::vector<rpc::Frame> frames = *std::exchange(held_, std::nullopt);
        next();
        for (const rpc::Frame& frame : frames) {
            on_hub_message(frame);
        }
    });
}

void Run::commit_plan(const Encoded& image)
{
    plan_ = os::create_sealed_memfd(image);
    for (LocalRank& local : context_.ranks) {
        if (local.state == LocalRank::State::active) {
            local.send(Kind::plan_file, plan_);
        }
    }
    if (plan::Plan(image).rails().secondary.empty()) { // otherwise the prober still has those to probe
        probers_->stop_prober();
    }
    link_monitor_.emplace(
        context_.loop, context_.hub, inventory_, [this] { return survey_node(context_.config, policy_); },
        join_reply_.token, context_.ports.probe_port(), link_timeout_);
}

void Run::on_rank_message(LocalRank& local, const rpc::Frame& frame)
{
    failover_relay_.on_rank_message(frame);
    fence_.on_rank_message(local, frame);
    if (frame.kind == Kind::new_port) {
        local.send(rpc::NewPort{context_.ports.allocate_extra()});
    } else if (frame.kind == Kind::publish_addresses) {
        publish_addresses(frame.as<rpc::PublishAddresses>());
    } else if (frame.kind == Kind::path_suspect) {
        context_.hub.send(frame.as<rpc::PathSuspect>());
    }
    rank_status_.on_rank_message(local, frame);
}

// The hub gets one message for the node, when all of its ranks have published.
void Run::publish_addresses(rpc::PublishAddresses request)
{
    std::move(request.addresses.begin(), request.addresses.end(), std::back_inserter(published_.addresses));
    if (++publishers_ == context_.ranks.size()) {
        context_.hub.send(std::exchange(published_, {}));
    }
}

void Run::end_phase(std::string name)
{
    const Instant now = Clock::now();
    const Duration time = now - std::exchange(phase_began_, now);
    phases_.push_back({std::move(name), std::chrono::duration_cast<std::chrono::microseconds>(time)});
}

} // namespace moor::agent
