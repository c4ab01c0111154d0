#include "hub/wireup.hpp"

#include "diagnose/explain.hpp"
#include "diagnose/probe_failure.hpp"
#include "rpc/address_table.hpp"
#include "util/error.hpp"
#include "util/log.hpp"

namespace moor::hub {

using std::chrono::duration_cast;
using std::chrono::microseconds;

Wireup::Wireup(os::EventLoop& loop, AgentTable& roster, Duration meeting) : loop_(loop), roster_(roster)
{
    job_.placement = roster.placement();
    job_.nodes.resize(roster.size());
    job_.phases.push_back({"meet", duration_cast<microseconds>(meeting)});
}

void Wireup::receive(NodeId node, const rpc::Frame& frame)
{
    ProbeRound* round = inquest_ ? inquest_->round() : round_.get();
    if (frame.kind == rpc::Kind::node_description) {
        collect(node, frame.as<rpc::NodeDescription>());
    } else if (frame.kind == rpc::Kind::warning && !std::exchange(has_noticed_, true)) {
        report(frame.as<rpc::Warning>().text);
    } else if (frame.kind == rpc::Kind::endpoints_opened && round != nullptr) {
        round->receive(node, frame.as<rpc::EndpointsOpened>());
    } else if (frame.kind == rpc::Kind::probe_result && round != nullptr) {
        round->receive(node, frame.as<rpc::ProbeResult>());
    } else if (frame.kind == rpc::Kind::publish_addresses && inquest_) {
        collect(frame.as<rpc::PublishAddresses>());
    } else if (switchboard_ && !vigil_->has_concluded() && switchboard_->receive(node, frame)) {
        return;
    } else if (frame.kind == rpc::Kind::path_suspect && inquest_) {
        inquest_->doubt(frame.as<rpc::PathSuspect>());
    } else if (!census_.receive(node, frame) && vigil_) {
        vigil_->receive(node, frame);
    }
}

void Wireup::adjourn()
{
    if (inquest_) {
        inquest_->adjourn();
        vigil_->adjourn();
    }
    if (switchboard_) {
        switchboard_->adjourn();
    }
}

void Wireup::resume()
{
    if (vigil_) {
        vigil_->resume();
    }
    if (switchboard_) {
        switchboard_->resume();
    }
}

void Wireup::collect(NodeId node, rpc::NodeDescription record)
{
    if (records_ == 0) {
        settings_ = std::move(record.settings);
    } else if (const auto difference = find_difference(settings_, record.settings)) {
        fail("{}", *difference);
    }
    job_.nodes.at(plan::index_of(node)) = std::move(record.node);
    job_.hypothetical = record.has_remote_peers && roster_.size() == 1;
    if (record.policy) {
        job_.policy = std::move(*record.policy);
        job_.phases.insert(job_.phases.end(), record.phases.begin(), record.phases.end());
        link_timeout_ = std::max<Duration>(record.link_timeout, first_use_patience);
    }
    if (++records_ < roster_.size()) {
        return;
    }

    // The first node's own phases took part of the time.
    for (auto phase = job_.phases.begin() + 1; phase != job_.phases.end(); ++phase) {
        phase_began_ += phase->time;
    }
    const Instant now = Clock::now();
    const Duration gathering = std::max(now - std::exchange(phase_began_, now), Duration::zero());
    job_.phases.push_back({"gather", duration_cast<microseconds>(gathering)});

    for (const std::string& warning : job_.policy.warnings) {
        report(warning);
    }
    choice_.emplace(std::move(job_));
    end_phase("rank");
    proceed();
}

void Wireup::proceed()
{
    if (choice_->state() == planner::NetworkChoice::State::probing) {
        begin_round();
        return;
    }
    if (round_) {
        end_phase("probe");
    }
    if (choice_->state() == planner::NetworkChoice::State::failed) {
        explain();
        fail("{}", diagnose::failure_message(*choice_));
    }
    if (const std::string warning = diagnose::fallback_warning(*choice_); !warning.empty()) {
        report(warning);
    }
    if (!round_) {
        explain(); // the job uses no network
        return;
    }
    roster_.broadcast(rpc::CommitPlan{choice_->plan()});
    begin_vigil();
    inquest_.emplace(loop_, roster_, *choice_, round_->order(), *vigil_);
    if (choice_->rails().can_fail_over) {
        switchboard_.emplace(loop_, roster_, *choice_, *vigil_, *inquest_, round_->order());
    }
    round_.reset();
}

void Wireup::begin_vigil()
{
    vigil_.emplace(loop_, roster_, choice_->job(), link_timeout_, [this](const rpc::PathStatus& beat) {
        if (switchboard_) {
            switchboard_->suspect(beat.rail, beat.path);
        } else {
            inquest_->suspect(beat.rail, beat.path);
        }
    });
    std::vector<plan::NodePlan> nodes;
    for (std::uint32_t index = 0; index < roster_.size(); index++) {
        nodes.push_back(choice_->node_plan(NodeId{index}));
    }

    // Such a path needs two NICs at each end, so its silence would accuse the wrong one too.
    std::vector<plan::Path> paths = round_->order().paths;
    std::erase_if(paths, [this](const plan::Path& path) { return choice_->crosses_subnets(path); });
    vigil_->watch(0, std::move(nodes), paths);
}

rpc::JobStatus Wireup::describe() const
{
    if (!vigil_ || choice_->current() == nullptr) {
        return {};
    }
    return {{}, choice_->provider(), choice_->network_of(*choice_->current()).name, {}, vigil_->news()};
}

void Wireup::begin_round()
{
    ProbeRound::Order order = {
        {}, {}, choice_->probe_timeout(), false, round_ ? round_->order().first_wave + 2 : 1};
    order.link_timeout = link_timeout_;
    for (std::uint32_t index = 0; index < roster_.size(); index++) {
        const std::vector<plan::Path> paths = choice_->paths_from(NodeId{index});
        order.nodes.push_back(NodeId{index});
        order.paths.insert(order.paths.end(), paths.begin(), paths.end());
    }
    round_ = std::make_unique<ProbeRound>(loop_, roster_, *choice_, std::move(order),
                                          [this](std::vector<plan::Vote> votes) {
                                              choice_->count_votes(std::move(votes));
                                              proceed();
                                          });
}

void Wireup::collect(rpc::PublishAddresses announcement)
{
    std::move(announcement.addresses.begin(), announcement.addresses.end(), std::back_inserter(listings_));
    if (++announcements_ == roster_.size()) {
        end_phase("endpoints");
        explain(); // before the ranks go on, so that it precedes their output
        const auto start = [this] {
            roster_.broadcast(rpc::AddressTable{rpc::encode_address_table(std::move(listings_))});
        };
        switchboard_ ? switchboard_->start(start) : start();
    }
}

void Wireup::end_phase(std::string name)
{
    const Instant now = Clock::now();
    choice_->add_phase(std::move(name), now - std::exchange(phase_began_, now));
}

void Wireup::explain()
{
    const plan::Explain form = choice_->job().policy.explain;
    if (form == plan::Explain::text) {
        report(diagnose::explain_text(*choice_));
    } else if (form == plan::Explain::json) {
        std::fputs((diagnose::explain_json(*choice_) + "\n").c_str(), stderr);
    }
}

} // namespace moor::hub
