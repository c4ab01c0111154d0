#include "agent/run.hpp"

#include "agent/nic_assigner.hpp"
#include "link/shm/segment.hpp"
#include "os/host.hpp"
#include "os/mapping.hpp"
#include "plan/providers.hpp"
#include "planner/make_record.hpp"
#include "planner/nic_assignment.hpp"
#include "rpc/daemons.hpp"
#include "rpc/exit_messages.hpp"
#include "survey/survey.hpp"
#include "util/error.hpp"

namespace moor::agent {
namespace {

// SplitMix64. Ranks and counters are added to a run's numbers, so those of two runs must be far apart.
std::uint64_t number_for_run(std::uint64_t seed, int run)
{
    std::uint64_t number = seed + run * 0x9e3779b97f4a7c15;
    number = (number ^ number >> 30) * 0xbf58476d1ce4e5b9;
    number = (number ^ number >> 27) * 0x94d049bb133111eb;
    return number ^ number >> 31;
}

} // namespace

using rpc::Kind;

Run::Run(AgentContext station, rpc::BeginRun begin) : station_(station), begin_(std::move(begin))
{
    const rpc::HubContact& invitation = station_.brief.hub_contact;
    welcome_ = {JobId{number_for_run(invitation.id, number())}, number_for_run(invitation.token, number()),
                station_.brief.node_name, begin_.placement};
    welcome_.host_id = os::host_id_of(welcome_.node_name);
    welcome_.agent_socket = station_.brief.socket;
    welcome_.spawn_id = number() == 1 ? station_.brief.spawn_info.spawn_id : 0;
    welcome_.wants_streams = station_.brief.task_parent != rpc::TaskParent::agent;
    if (begin_.request.late_after > Duration::zero()) {
        late_deadline_ = station_.loop.after(begin_.request.late_after, [this] { report_late(); });
    }
}

void Run::welcome(LocalRank& slot)
{
    const rpc::Join request = std::exchange(slot.request, {});
    slot.state = LocalRank::State::active;
    if (joined_++ == 0) {
        prepare(request);
    } else if (is_prepared_ && !accepts_settings(request)) {
        return;
    }
    if (!is_prepared_) {
        return; // the job is being ended
    }
    slot.send(welcome_, shared_memory_);
    if (plan_) {
        slot.send(Kind::plan_file, plan_);
    }
    if (!exited_.ranks.empty()) {
        slot.send(exited_);
    }
    if (joined_ == station_.slots.size()) {
        late_deadline_ = {};
        shared_memory_ = {};
    }
    send_record_if_ready();
}

void Run::prepare(const rpc::Join& first)
{
    phase_began_ = Clock::now();
    policy_ = station_.brief.network_options.policy(first.environment);
    link_timeout_ = first.link_timeout;
    if (!accepts_policy(policy_)) {
        return;
    }

    const int ranks = station_.slots.size();
    const rpc::SpawnInfo::NetworkScope reach = station_.brief.spawn_info.network_scope;
    policy_.shared_memory = policy_.shared_memory && reach != rpc::SpawnInfo::NetworkScope::own_node;
    welcome_.uses_network =
        begin_.nodes > 1 || !policy_.shared_memory || reach != rpc::SpawnInfo::NetworkScope::own_job;
    node_settings_ = shared_settings(first, settings::Scope::node);
    job_settings_ = shared_settings(first, settings::Scope::job);
    welcome_.shares_memory = ranks > 1 && policy_.shared_memory;
    if (welcome_.shares_memory) {
        shared_memory_ = os::create_memfd(link::shm::segment_size(ranks));
    }
    inventory_.name = station_.brief.node_name;
    if (welcome_.uses_network) { // the prober takes longest, so it starts first
        const prober::ProbeId badge = {welcome_.token, begin_.node};
        scout_.emplace(station_.loop, station_.children, first, badge, station_.brief.size);
        scout_->list_offers([this](const Findings& findings) { complete_record(findings); });
    }
    if (welcome_.uses_network || policy_.explain != plan::Explain::off) {
        inventory_ = survey_node(station_.brief, policy_);
        end_phase("survey");
    }
    if (!welcome_.uses_network) {
        record_ = {planner::make_record(inventory_, {}, policy_, {})};
    }
    is_prepared_ = true;
}

plan::SharedSettings Run::shared_settings(const rpc::Join& request, settings::Scope scope) const
{
    os::Environment values = plan::shared_moor_settings(request.environment, scope);
    if (welcome_.uses_network) {
        os::set_variables(values, plan::shared_fabric_settings(request.environment, std::nullopt));
    }
    return {request.rank, station_.brief.node_name, std::move(values)};
}

// Either ends the job if it says no.
bool Run::accepts_policy(const plan::Policy& policy)
{
    if (!policy.errors.empty()) {
        const std::string where = begin_.nodes > 1 ? "\n  seen on " + station_.brief.node_name : "";
        station_.hub.send(rpc::Abort{1, policy.errors.front() + where});
    }
    return policy.errors.empty();
}

bool Run::accepts_settings(const rpc::Join& later)
{
    if (const auto difference =
            find_difference(node_settings_, shared_settings(later, settings::Scope::node))) {
        station_.hub.send(rpc::Abort{1, *difference});
        return false;
    }
    if (!welcome_.uses_network) {
        return true;
    }
    const plan::Policy own = station_.brief.network_options.policy(later.environment);
    if (!accepts_policy(own)) {
        return false;
    }
    compare_selection(later.rank, own);
    return true;
}

void Run::compare_selection(Rank rank, const plan::Policy& own)
{
    const auto compare = [&](const std::string& origin, const std::string& nodes_origin, const char* advice) {
        if (origin != nodes_origin) {
            station_.hub.send(rpc::Warning{fmt::format(
                "rank {} on {} selects {}, but a node's ranks share one selection, here {}\n  try: {}", rank,
                station_.brief.node_name, origin.empty() ? "nothing" : origin,
                nodes_origin.empty() ? "nothing" : nodes_origin, advice)});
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
    for (const LocalRank& slot : station_.slots) {
        if (slot.run < number()) {
            late.ranks.push_back(slot.rank);
        }
    }
    station_.hub.send(late);
}

void Run::complete_record(const Findings& findings)
{
    end_phase("libfabric");
    plan::NodeRecord node = planner::make_record(inventory_, findings.offers, policy_, {});
    node.provider_hint = !findings.remark.empty() ? findings.remark : survey::check_provider_path(policy_);
    node.lock_limit = scout_->lock_limit();
    if (!findings.error.empty()) {
        node.error = findings.error;
    } else {
        station_.ports.provide(node, policy_, inventory_);
    }
    record_ = {std::move(node)};
    send_record_if_ready();
}

// An explanation shows every rank's CPUs, so it waits for them all.
void Run::send_record_if_ready()
{
    const bool explains = policy_.explain != plan::Explain::off;
    if (!record_ || (explains && joined_ < station_.slots.size())) {
        return;
    }
    if (explains) {
        record_->node.tasks = tasks();
    }
    record_->settings = job_settings_;
    record_->node.host_id = welcome_.host_id;
    record_->has_remote_peers =
        station_.brief.spawn_info.network_scope == rpc::SpawnInfo::NetworkScope::other_nodes;
    if (begin_.node == NodeId{}) {
        record_->policy = policy_;
        record_->phases = phases_;
        record_->link_timeout = link_timeout_;
    }
    station_.hub.send(*std::exchange(record_, std::nullopt));
}

std::vector<plan::TaskBinding> Run::tasks() const
{
    std::vector<plan::TaskBinding> tasks = station_.pinned;
    for (std::size_t local = 0; local < tasks.size(); local++) {
        if (const CpuSet& cpus = station_.slots[local].cpus; !cpus.empty()) {
            tasks[local].cpus = cpus;
        }
    }
    return tasks;
}

void Run::hear_hub(const rpc::Frame& frame)
{
    signal_box_.hear_hub(frame);
    if (frame.kind == Kind::open_endpoints && scout_) {
        const auto open = frame.as<rpc::OpenEndpoints>();
        const auto answer = [this](const auto& either) {
            std::visit([this](const auto& message) { station_.hub.send(message); }, either);
        };
        // A partner's first heartbeat may come before this prober has gone, and would crash ofi_rxd.
        const bool is_udp = plan::protocol_of(open.provider) == "UDP";
        scout_->open(open, is_udp ? station_.ports.second_probe_port() : station_.ports.probe_port(),
                     planner::map_tasks_to_nics(inventory_.interfaces, open.nics, tasks()), answer);
    } else if (frame.kind == Kind::probe_request && scout_) {
        scout_->probe(frame.as<rpc::ProbeRequest>(), inventory_);
    } else if (frame.kind == Kind::commit_plan && scout_) {
        const Encoded image = frame.as<rpc::CommitPlan>().image;
        plan_ = rpc::create_sealed_memfd(image);
        for (LocalRank& slot : station_.slots) {
            if (slot.state == LocalRank::State::active) {
                slot.send(Kind::plan_file, plan_);
            }
        }
        if (plan::Plan(image).rails().secondary.empty()) {
            scout_->rest();
        }
        watchdog_.emplace(
            station_.loop, station_.hub, inventory_, [this] { return survey_node(station_.brief, policy_); },
            welcome_.token, station_.ports.probe_port(), link_timeout_);
    } else if (frame.kind == Kind::standby_rails_probed && scout_) {
        scout_->rest();
    } else if (frame.kind == Kind::address_table) {
        const os::Descriptor directory = rpc::create_sealed_memfd(frame.as<rpc::AddressTable>().image);
        for (LocalRank& slot : station_.slots) {
            slot.send(Kind::address_table_file, directory);
        }
    } else if (frame.kind == Kind::fence_complete) {
        release();
    } else if ((frame.kind == Kind::rejoin || frame.kind == Kind::idle) && !askers_.empty()) {
        askers_.front()->send(frame.kind);
        askers_.pop_front();
    } else if (frame.kind == Kind::ranks_exited) {
        const auto exited = frame.as<rpc::RanksExited>();
        exited_.ranks.insert(exited_.ranks.end(), exited.ranks.begin(), exited.ranks.end());
        const rpc::Packet news = exited;
        for (LocalRank& slot : station_.slots) {
            if (slot.run == number()) {
                slot.send(news);
            }
        }
    } else if (watchdog_) {
        watchdog_->hear_hub(frame);
    }
    clerk_.hear_hub(frame);
}

void Run::hear_rank(LocalRank& slot, const rpc::Frame& frame)
{
    signal_box_.hear_rank(frame);
    if (frame.kind == Kind::new_port) {
        slot.send(rpc::NewPort{station_.ports.another()});
    } else if (frame.kind == Kind::publish_addresses) {
        announce(frame.as<rpc::PublishAddresses>());
    } else if (frame.kind == Kind::path_suspect) {
        station_.hub.send(frame.as<rpc::PathSuspect>());
    } else if (frame.kind == Kind::exited_rank_needed) {
        station_.hub.send(frame.as<rpc::ExitedRankNeeded>());
    } else if (frame.kind == Kind::idle) {
        go_idle(slot);
    } else if (frame.kind == Kind::ranks_exited) {
        note_exit(slot);
    } else if (frame.kind == Kind::enter_fence) {
        leave(slot);
    } else if (frame.kind == Kind::rejoin) {
        rejoin(slot);
    }
    clerk_.hear_rank(slot, frame);
}

void Run::announce(rpc::PublishAddresses announcement)
{
    std::move(announcement.addresses.begin(), announcement.addresses.end(),
              std::back_inserter(announcements_.addresses));
    if (++announcers_ == station_.slots.size()) {
        station_.hub.send(std::exchange(announcements_, {}));
    }
}

// Once no rank is left to keep this agent alive, the hub must know that its end would be no failure.
void Run::go_idle(LocalRank& slot)
{
    if (slot.state == LocalRank::State::active) {
        slot.state = LocalRank::State::idle;
        is_idle_at_hub_ = ++idlers_ + leavers_ == station_.slots.size();
        confirm(slot, Kind::idle, is_idle_at_hub_);
    }
}

void Run::note_exit(LocalRank& slot)
{
    if (slot.state == LocalRank::State::idle && slot.run == number()) {
        station_.hub.send(rpc::RanksExited{{slot.rank}});
        leave(slot);
        slot.state = LocalRank::State::left;
    }
}

void Run::leave(LocalRank& slot)
{
    if (slot.state == LocalRank::State::active || slot.state == LocalRank::State::idle) {
        idlers_ -= slot.state == LocalRank::State::idle ? 1 : 0;
        slot.state = LocalRank::State::leaving;
        if (++leavers_ == station_.slots.size()) {
            station_.hub.send(Kind::enter_fence);
        }
    }
}

void Run::release()
{
    for (LocalRank& slot : station_.slots) {
        if (slot.state == LocalRank::State::leaving) {
            slot.state = LocalRank::State::left;
            slot.send(Kind::fence_complete);
        }
    }
    if (scout_) {
        scout_->rest();
    }
}

void Run::rejoin(LocalRank& slot)
{
    if (slot.state == LocalRank::State::active) {
        return;
    }
    const bool was_idle = std::exchange(slot.state, LocalRank::State::active) == LocalRank::State::idle;
    (was_idle ? idlers_ : leavers_)--;
    confirm(slot, Kind::rejoin, std::exchange(is_idle_at_hub_, false) || !was_idle);
}

void Run::confirm(LocalRank& slot, Kind kind, bool needs_hub)
{
    if (needs_hub) {
        askers_.push_back(&slot);
        station_.hub.send(kind);
    } else {
        slot.send(kind);
    }
}

void Run::end_phase(std::string name)
{
    const Instant now = Clock::now();
    const Duration time = now - std::exchange(phase_began_, now);
    phases_.push_back({std::move(name), std::chrono::duration_cast<std::chrono::microseconds>(time)});
}

} // namespace moor::agent
