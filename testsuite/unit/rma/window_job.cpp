#include "testsuite/unit/rma/window_job.hpp"

#include "testsuite/unit/unit.hpp"

#include <map>
#include <thread>

namespace moor::unit {
namespace {

constexpr long max_rounds = 100'000;

const datatype::Layout& word_layout()
{
    return layout_of(datatype::Element::int64);
}

} // namespace

WindowMember::WindowMember(WindowJob& job, Rank own_rank, const rma::WindowArgs& args)
    : rank(own_rank),
      engine(job.engine(rank)),
      job_(job),
      comm_(engine, engine.world_context(), make_ref<comm::Group>(PeerId(0), job.size()), {}, false),
      memory_(words)
{
    rma::WindowArgs sized = args;
    sized.base = memory_.data();
    sized.size = words * word_layout().size();
    window = std::make_unique<rma::Window>(comm_.duplicate(job.new_context(rank)), sized);
}

void WindowMember::put(const std::int64_t& value, Rank target, Count index)
{
    window->put(word_layout().buffer(&value, 1), {target, 8 * index, 1, word_layout()}, nullptr);
}

void WindowMember::get(std::int64_t& value, Rank target, Count index)
{
    window->get(word_layout().buffer(&value, 1), {target, 8 * index, 1, word_layout()}, nullptr);
}

void WindowMember::fetch_and_op(datatype::Operation operation, std::int64_t operand, std::int64_t& old_value,
                                Rank target, Count index)
{
    const datatype::Buffer result = word_layout().buffer(&old_value, 1);
    window->accumulate({operation, datatype::Element::int64}, word_layout().buffer(&operand, 1), &result,
                       {target, 8 * index, 1, word_layout()}, nullptr);
}

void WindowMember::pause(long rounds)
{
    const long end = job_.round() + rounds;
    wait_until([&] { return job_.round() >= end; });
}

void WindowMember::close()
{
    window->close();
}

class WindowJob::StandbyRoutes final : public channel::Routes {
public:
    StandbyRoutes(WindowJob& job, Rank rank) : job_(job), rank_(rank) {}

    bool update() override
    {
        if (!job_.first_rail_.is_open(rank_) && !job_.standby_.is_open(rank_)) {
            job_.pass_turn(); // as a poll would
        }
        if (job_.failover_rounds_.empty() || job_.round_ < job_.failover_rounds_[rank_] ||
            rails_[0].advice == Advice::avoid) {
            return false;
        }
        rails_[0].advice = Advice::avoid;
        if ((job_.options_.model.seed + rank_) % 2 == 0) { // its link then closes with atomics under way
            job_.first_rail_.inject_fault(rank_);
        }
        return true;
    }

    std::span<const channel::RailInfo> rails() const override { return rails_; }
    channel::Route first_route(PeerId) const override { return {}; }

    std::unique_ptr<link::Link> open(std::size_t rail) override
    {
        return (rail == 0 ? job_.first_rail_ : job_.standby_).link_for(rank_);
    }

    void send_signal(PeerId to, Way, const Encoded& signal) override
    {
        job_.signals_[static_cast<Rank>(to)].push_back(signal);
    }

    std::optional<Encoded> receive_signal() override
    {
        std::deque<Encoded>& signals = job_.signals_[rank_];
        if (signals.empty()) {
            return std::nullopt;
        }
        Encoded signal = std::move(signals.front());
        signals.pop_front();
        return signal;
    }

    void report(const channel::PathEvent&) override {}
    std::string describe(PeerId) const override { return "a member"; }
    Duration link_timeout() const override { return std::chrono::seconds(20); }

private:
    using Advice = channel::RailInfo::Advice;

    WindowJob& job_;
    Rank rank_;
    std::array<channel::RailInfo, 2> rails_ = {{{}, {.tier = 1, .is_active = false}}};
};

NetworkModel WindowJob::with_atomics(unsigned seed)
{
    return {.seed = seed, .max_delay = 3, .refusal_percent = 10, .rma_depth = 8};
}

WindowJob::WindowJob(Options options)
    : options_(std::move(options)),
      first_rail_(size(), options_.model),
      standby_(size(), {.seed = options_.model.seed, .max_delay = 3}),
      signals_(size()),
      contexts_used_(size()),
      wakeups_(size())
{
    std::map<int, os::Descriptor> memories;
    for (Rank rank = 0; rank < size(); rank++) {
        channel::Setup setup = {{JobId(1), 2, size()}, rank, {}, {}, {}};
        for (Rank other = 0; other < size(); other++) {
            if (options_.nodes[other] == options_.nodes[rank]) {
                setup.local_peers.push_back(other);
            }
        }
        os::Descriptor& memory = memories[options_.nodes[rank]];
        if (!memory) {
            memory = os::create_memfd(link::shm::segment_size(static_cast<int>(setup.local_peers.size())));
        }
        setup.memory = os::Mapping::shared(memory);
        setup.first_rail = first_rail_.link_for(rank);
        if (options_.has_standby) {
            setup.routes = std::make_unique<StandbyRoutes>(*this, rank);
        }
        engines_.push_back(std::make_unique<engine::Engine>(
            std::move(setup), static_cast<RuntimeHooks&>(*this), engine::Tuning()));
    }
    first_rail_.on_poll = standby_.on_poll = [this] { pass_turn(); };
}

engine::Context WindowJob::new_context(Rank rank)
{
    if (contexts_used_[rank] == contexts_.size()) {
        contexts_.push_back(engine(0).new_context());
    }
    return contexts_[contexts_used_[rank]++];
}

void WindowJob::run(const std::function<void(WindowMember&)>& body)
{
    std::vector<std::jthread> threads;
    threads.reserve(size());
    for (Rank rank = 0; rank < size(); rank++) {
        threads.emplace_back([this, rank, &body] {
            wait_for_turn(rank);
            WindowMember member(*this, rank, options_.args);
            member.barrier();
            body(member);
            std::erase_if(alarms_, [&](const Alarm& alarm) { return alarm.rank == rank; });
            member.close();
            finished_++;
            member.wait_until([this] { return finished_ == size(); });
            member.window.reset();
            const std::lock_guard guard(mutex_);
            turn_ = (rank + 1) % size();
            wakeups_[turn_].notify_one();
        });
    }
    threads.clear();
    EXPECT(first_rail_.rma().exports() == 0);
}

void WindowJob::compute_until(const std::function<bool()>& is_done)
{
    while (!is_done()) {
        pass_turn();
    }
}

void WindowJob::fail_over_after(long rounds)
{
    std::minstd_rand random(options_.model.seed);
    for (Rank rank = 0; rank < size(); rank++) {
        failover_rounds_.push_back(round_ + rounds + static_cast<long>(random() % 12));
    }
}

void WindowJob::call_after(long rounds, std::function<void()> action)
{
    alarms_.push_back({turn_, round_ + rounds, std::move(action)});
}

void WindowJob::pass_turn()
{
    if (finished_ == size()) { // the next in turn may have left
        return;
    }
    const Rank rank = turn_;
    for (Alarm& alarm : alarms_) {
        if (alarm.rank == rank && round_ >= alarm.round && alarm.action) {
            std::exchange(alarm.action, nullptr)();
        }
    }
    if (rank == 0) {
        EXPECT(++round_ < max_rounds);
        first_rail_.next_round();
        standby_.next_round();
        for (Rank other = 0; other < size() && options_.has_standby; other++) {
            engine(other).request_path_check();
        }
    }
    {
        const std::lock_guard guard(mutex_);
        turn_ = (rank + 1) % size();
    }
    wakeups_[(rank + 1) % size()].notify_one();
    wait_for_turn(rank);
}

void WindowJob::wait_for_turn(Rank rank)
{
    std::unique_lock lock(mutex_);
    wakeups_[rank].wait(lock, [&] { return turn_ == rank; });
}

void WindowJob::fail_job(std::string_view reason)
{
    throw Error(std::string(reason));
}

} // namespace moor::unit
