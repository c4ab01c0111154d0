#include "boot/hub/selection.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "boot/directory.hpp"
#include "plan/diagnosis.hpp"
#include "plan/explain.hpp"

namespace moor::boot {

using std::chrono::duration_cast;
using std::chrono::microseconds;

Selection::Selection(Loop& loop, Roster& roster, Duration meeting) : loop_(loop), roster_(roster)
{
    job_.placement = roster.placement();
    job_.nodes.resize(roster.size());
    job_.phases.push_back({"meet", duration_cast<microseconds>(meeting)});
}

void Selection::receive(NodeId node, const Frame& frame)
{
    Round* round = inquest_ ? inquest_->round() : round_.get();
    if (frame.kind == Kind::record) {
        collect(node, frame.as<Record>());
    } else if (frame.kind == Kind::notice && !std::exchange(has_noticed_, true)) {
        report(frame.as<Notice>().text);
    } else if (frame.kind == Kind::opened && round != nullptr) {
        round->receive(node, frame.as<Opened>());
    } else if (frame.kind == Kind::probed && round != nullptr) {
        round->receive(node, frame.as<Probed>());
    } else if (frame.kind == Kind::announce && inquest_) {
        collect(frame.as<Announce>());
    } else if (switchboard_ && !vigil_->has_concluded() && switchboard_->receive(node, frame)) {
        return;
    } else if (frame.kind == Kind::doubt && inquest_) {
        inquest_->doubt(frame.as<Doubt>());
    } else if (!census_.receive(node, frame) && vigil_) {
        vigil_->receive(node, frame);
    }
}

void Selection::adjourn()
{
    if (inquest_) {
        inquest_->adjourn();
        vigil_->adjourn();
    }
    if (switchboard_) {
        switchboard_->adjourn();
    }
}

void Selection::resume()
{
    if (vigil_) {
        vigil_->resume();
    }
    if (switchboard_) {
        switchboard_->resume();
    }
}

void Selection::collect(NodeId node, Record record)
{
    if (records_ == 0) {
        settings_ = std::move(record.settings);
    } else if (const auto difference = find_difference(settings_, record.settings)) {
        fail("{}", *difference);
    }
    job_.nodes.at(plan::index_of(node)) = std::move(record.node);
    job_.hypothetical = record.reaches_out && roster_.size() == 1;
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

void Selection::proceed()
{
    if (choice_->state() == plan::Choice::State::probing) {
        begin_round();
        return;
    }
    if (round_) {
        end_phase("probe");
    }
    if (choice_->state() == plan::Choice::State::failed) {
        explain();
        fail("{}", plan::failure(*choice_));
    }
    if (const std::string warning = plan::warning(*choice_); !warning.empty()) {
        report(warning);
    }
    if (!round_) {
        explain(); // the job uses no network
        return;
    }
    roster_.broadcast(Commit{choice_->plan()});
    begin_vigil();
    inquest_.emplace(loop_, roster_, *choice_, round_->order(), *vigil_);
    if (choice_->rails().can_move) {
        switchboard_.emplace(loop_, roster_, *choice_, *vigil_, *inquest_, round_->order());
    }
    round_.reset();
}

void Selection::begin_vigil()
{
    vigil_.emplace(loop_, roster_, choice_->job(), link_timeout_, [this](const Beat& beat) {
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

Status Selection::describe() const
{
    if (!vigil_ || choice_->current() == nullptr) {
        return {};
    }
    return {{}, choice_->provider(), choice_->network_of(*choice_->current()).name, {}, vigil_->news()};
}

void Selection::begin_round()
{
    Round::Order order = {{}, {}, choice_->patience(), false, round_ ? round_->order().first_wave + 2 : 1};
    order.link_timeout = link_timeout_;
    for (std::uint32_t index = 0; index < roster_.size(); index++) {
        const std::vector<plan::Path> paths = choice_->paths_from(NodeId{index});
        order.nodes.push_back(NodeId{index});
        order.paths.insert(order.paths.end(), paths.begin(), paths.end());
    }
    round_ = std::make_unique<Round>(loop_, roster_, *choice_, std::move(order),
                                     [this](std::vector<plan::Vote> votes) {
                                         choice_->count(std::move(votes));
                                         proceed();
                                     });
}

void Selection::collect(Announce announcement)
{
    std::move(announcement.listings.begin(), announcement.listings.end(), std::back_inserter(listings_));
    if (++announcements_ == roster_.size()) {
        end_phase("endpoints");
        explain(); // before the ranks go on, so that it precedes their output
        const auto start = [this] { roster_.broadcast(Directory{write_directory(std::move(listings_))}); };
        switchboard_ ? switchboard_->start(start) : start();
    }
}

void Selection::end_phase(std::string name)
{
    const Instant now = Clock::now();
    choice_->add_phase(std::move(name), now - std::exchange(phase_began_, now));
}

void Selection::explain()
{
    const plan::Explain form = choice_->job().policy.explain;
    if (form == plan::Explain::text) {
        report(plan::explain_text(*choice_));
    } else if (form == plan::Explain::json) {
        std::fputs((plan::explain_json(*choice_) + "\n").c_str(), stderr);
    }
}

} // namespace moor::boot
