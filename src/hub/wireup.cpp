#include "hub/wireup.hpp"

#include "diagnose/explain.hpp"
#include "diagnose/probe_failure.hpp"
#include "hub/blame.hpp"
#include "rpc/address_table.hpp"

#include <algorithm>
#include <iterator>

namespace moor::hub {

using std::chrono::duration_cast;
using std::chrono::microseconds;

Wireup::Wireup(const JobLayout& layout, Duration agent_wait, Actions& actions)
    : layout_(layout), actions_(actions)
{
    job_.placement = layout.placement;
    job_.nodes.resize(layout.node_count());
    job_.phases.push_back({"meet", duration_cast<microseconds>(agent_wait)});
}

bool Wireup::receive(NodeId node, const rpc::Frame& frame)
{
    const bool is_for_round =
        frame.kind == rpc::Kind::endpoints_opened || frame.kind == rpc::Kind::probe_result;
    if (frame.kind == rpc::Kind::node_description) {
        on_description(node, frame.as<rpc::NodeDescription>());
    } else if (is_for_round && round_) {
        round_->receive(node, frame);
        if (round_->is_finished()) {
            choice_->count_votes(round_->votes());
            advance();
        }
    } else if (frame.kind == rpc::Kind::publish_addresses && network_) {
        on_addresses(frame.as<rpc::PublishAddresses>());
    } else {
        return false;
    }
    return true;
}

void Wireup::on_description(NodeId node, rpc::NodeDescription description)
{
    if (descriptions_ == 0) {
        settings_ = std::move(description.settings);
    } else if (const auto difference = plan::find_difference(settings_, description.settings)) {
        actions_.end_job(*difference);
        return;
    }
    job_.nodes.at(plan::index_of(node)) = std::move(description.node);
    job_.hypothetical = description.has_remote_peers && layout_.node_count() == 1;
    if (description.policy) {
        job_.policy = std::move(*description.policy);
        job_.phases.insert(job_.phases.end(), description.phases.begin(), description.phases.end());
        link_timeout_ = std::max(description.link_timeout, first_use_timeout);
        step_ = std::move(description.step);
    }
    if (++descriptions_ == layout_.node_count()) {
        rank_networks();
    }
}

void Wireup::rank_networks()
{
    // The first node's own phases are listed apart, so they do not count towards "gather".
    for (auto phase = job_.phases.begin() + 1; phase != job_.phases.end(); ++phase) {
        phase_began_ += phase->time;
    }
    const Instant now = Clock::now();
    const Duration gathering = std::max(now - std::exchange(phase_began_, now), Duration::zero());
    job_.phases.push_back({"gather", duration_cast<microseconds>(gathering)});

    for (const std::string& warning : job_.policy.warnings) {
        actions_.report(warning);
    }
    choice_.emplace(std::move(job_));
    end_phase("rank");
    advance();
}

void Wireup::advance()
{
    if (choice_->state() == planner::NetworkChoice::State::probing) {
        start_round();
        return;
    }
    if (round_) {
        end_phase("probe");
    }
    if (std::optional<history::Event> event = event_at_start(*choice_)) {
        actions_.log(std::move(*event));
    }
    if (choice_->state() == planner::NetworkChoice::State::failed) {
        explain();
        actions_.end_job(diagnose::failure_message(*choice_));
        return;
    }
    if (const std::string warning = diagnose::fallback_warning(*choice_); !warning.empty()) {
        actions_.report(warning);
    }
    if (!round_) {
        explain(); // the job uses no network
        return;
    }
    actions_.broadcast(rpc::CommitPlan{choice_->plan()});
    network_.emplace(ProvedNetwork{layout_, *choice_, round_->spec().paths, link_timeout_, next_round_id_});
    round_.reset();
}

void Wireup::start_round()
{
    ProbeRound::Spec spec = {.provider = choice_->provider(), .timeout = choice_->probe_timeout()};
    spec.first_id = std::exchange(next_round_id_, next_round_id_ + ProbeRound::ids_per_round);
    spec.ack_timeout = link_timeout_;
    for (const NodeId node : layout_.nodes()) {
        spec.nics[node] = choice_->nics(node);
        std::ranges::copy(choice_->paths_from(node), std::back_inserter(spec.paths));
    }
    round_.emplace(layout_, std::move(spec), actions_);
}

void Wireup::on_addresses(rpc::PublishAddresses published)
{
    std::ranges::move(published.addresses, std::back_inserter(addresses_));
    if (++publishers_ == layout_.node_count()) {
        end_phase("endpoints");
        explain(); // before the ranks go on, so that it precedes their output
        address_table_ = rpc::AddressTable{rpc::encode_address_table(std::move(addresses_))};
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
        actions_.report(diagnose::explain_text(*choice_));
    } else if (form == plan::Explain::json) {
        actions_.add(action::PrintJson{diagnose::explain_json(*choice_)});
    }
}

} // namespace moor::hub
