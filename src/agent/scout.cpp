#include "agent/scout.hpp"

#include "base/error.hpp"
#include "plan/provider.hpp"
#include "survey/survey.hpp"

#include <sys/resource.h>

namespace moor::agent {
namespace {

using boot::Kind;

// For one query, or for opening one endpoint. The slowest healthy provider takes about a tenth of this.
constexpr auto time_for_provider = std::chrono::seconds(3);

// TCP and UDP are bound to a lane's address, not to its interface, and a probe would pass either way.
// A tunnel or a bond counts as the interface, whatever lies under it.
std::vector<plan::FailedProbe> find_strays(const boot::Open& open, const boot::Probe& probe,
                                           const plan::Inventory& inventory)
{
    std::vector<plan::FailedProbe> strays;
    for (const boot::Target& target : probe.targets) {
        const plan::IpAddress& source = open.lanes.at(target.path.from_lane).address;
        if (plan::protocol_of(open.provider).empty() || source.is_link_local()) {
            continue;
        }
        const std::uint32_t index = survey::ask_route(source, plan::IpAddress::from_socket(target.address));
        const auto exit = std::ranges::find(inventory.interfaces, index, &plan::Interface::index);
        if (index != 0 && exit != inventory.interfaces.end() && exit->medium != plan::Medium::loopback &&
            exit->standing.verdict != plan::Verdict::allowed) {
            strays.push_back(
                {target.path, plan::Symptom::misrouted, plan::Neighbour::unknown, {}, exit->name});
        }
    }
    return strays;
}

} // namespace

Scout::Scout(boot::Loop& loop, Children& children, const boot::Join& request, Badge badge, Rank job_size)
    : loop_(loop),
      children_(children),
      environment_(request.environment),
      load_{request.limits, badge, job_size}
{
    for (const char* filter : plan::libfabric_filters) {
        boot::unset_variable(environment_, filter);
    }
    // Before it looks for a device, the verbs provider reads all of /proc/kallsyms, which takes 0.1 s.
    if (access("/dev/infiniband", F_OK) != 0) {
        boot::set_variable(environment_, "FI_PROVIDER", "^verbs");
    }
}

plan::LockLimit Scout::lock_limit() const
{
    rlimit own = {};
    getrlimit(RLIMIT_MEMLOCK, &own);
    const auto ranks = std::ranges::find(load_.limits, RLIMIT_MEMLOCK, &boot::Limit::resource);
    const rlim_t limit =
        ranks != load_.limits.end() ? std::min<rlim_t>(ranks->hard, own.rlim_max) : own.rlim_max;
    return limit == RLIM_INFINITY ? plan::LockLimit() : limit;
}

void Scout::list_offers(std::function<void(const Findings&)> found)
{
    found_ = std::move(found);
    start_prober();
    prober_->send(Kind::offers);
}

void Scout::open(const boot::Open& open, std::uint16_t port, std::vector<std::uint8_t> seats, Answer answer)
{
    answer_ = std::move(answer);
    open_ = open;
    seats_ = std::move(seats);
    lane_ = 0;
    is_opening_ = true;
    port_ = port;
    is_closing_ = prober_ != nullptr;
    if (prober_) {
        prober_->expect_answer(time_for_provider);
    } else {
        start_prober();
    }
    prober_->send(OpenLanes{open, port});
}

void Scout::probe(const boot::Probe& probe, const plan::Inventory& inventory)
{
    if (auto strays = find_strays(open_, probe, inventory); !strays.empty()) {
        answer_(boot::Probed{open_.wave, std::nullopt, std::move(strays)});
    } else if (prober_) {
        boot::Probe lenient = probe;
        lenient.patience += prober_->allowance();
        prober_->send(lenient);
        prober_->expect_answer(lenient.patience + time_for_provider);
    } else {
        answer_(boot::Probed{open_.wave}); // its death has been reported
    }
}

void Scout::start_prober()
{
    prober_ = std::make_unique<ProberProcess>(
        loop_, children_, environment_, load_,
        ProberProcess::Handlers{
            [this](const boot::Frame& frame) { hear(frame); },
            [this](plan::Ending ending, const std::string& detail) { mourn(ending, detail); }});
}

void Scout::hear(const boot::Frame& frame)
{
    if (frame.kind == Kind::loaded) {
        hear_loaded(frame.as<Loaded>());
    } else if (frame.kind == Kind::offers) {
        findings_.offers = frame.as<Offers>().offers;
        finish_listing();
    } else if (frame.kind == Kind::opening) {
        lane_ = frame.as<Opening>().lane;
        is_closing_ = false;
        prober_->expect_answer(time_for_provider);
    } else if (frame.kind == Kind::opened) {
        auto opened = frame.as<boot::Opened>();
        opened.seats = seats_;
        opened.crowding = prober_->crowding();
        is_opening_ = false;
        answer_(opened);
    } else if (frame.kind == Kind::overtime) {
        prober_->expect_answer(2 * time_for_provider);
    } else if (frame.kind == Kind::probed) {
        auto probed = frame.as<boot::Probed>();
        if (is_opening_) { // about the last wave
            prober_->expect_answer(time_for_provider);
        }
        answer_(probed);
    }
}

void Scout::hear_loaded(Loaded loaded)
{
    if (loaded.error.empty()) {
        providers_ = std::move(loaded.providers);
        prober_->expect_answer(time_for_provider);
    } else if (found_) {
        prober_.reset();
        findings_.error = std::move(loaded.error);
        finish_listing();
    } else {
        mourn(plan::Ending::failed, loaded.error.substr(0, loaded.error.find('\n')));
    }
}

void Scout::mourn(plan::Ending ending, const std::string& detail)
{
    prober_.reset();
    const plan::FailedTrial failure = {ending, lane_, detail};
    if (found_ && providers_.empty()) {
        findings_.error = fmt::format("libfabric {} as it loaded its providers: {}\n"
                                      "  try: run fi_info there, and take the provider at fault out of "
                                      "FI_PROVIDER_PATH or out of the installation",
                                      plan::name_of(ending), detail);
        finish_listing();
    } else if (found_) {
        list_one_by_one();
    } else if (std::exchange(is_closing_, false)) { // the last provider's doing, so this one starts afresh
        start_prober();
        prober_->send(OpenLanes{open_, port_});
    } else if (std::exchange(is_opening_, false)) {
        answer_(boot::Opened{open_.wave, failure});
    } else if (answer_) {
        answer_(boot::Probed{open_.wave, failure});
    }
}

// One of the providers spoils the query for all, so each is now asked in a process of its own.
void Scout::list_one_by_one()
{
    for (const std::string& provider : providers_) {
        list_alone(provider);
    }
}

void Scout::list_alone(const std::string& provider)
{
    const auto done = [this, provider] {
        listers_.erase(provider);
        if (listers_.empty()) {
            finish_listing();
        }
    };
    const auto received = [this, provider, done](const boot::Frame& frame) {
        if (frame.kind == Kind::offers) {
            const std::vector<plan::Offer> offers = frame.as<Offers>().offers;
            findings_.offers.insert(findings_.offers.end(), offers.begin(), offers.end());
            done();
        } else {
            listers_.at(provider)->expect_answer(time_for_provider);
        }
    };
    const auto died = [this, provider, done](plan::Ending ending, const std::string& detail) {
        findings_.remark +=
            fmt::format("{}provider {} {} in fi_getinfo ({})", findings_.remark.empty() ? "" : "; ", provider,
                        plan::name_of(ending), detail);
        done();
    };

    boot::Environment environment = environment_;
    boot::set_variable(environment, "FI_PROVIDER", provider);
    auto& lister = listers_[provider] = std::make_unique<ProberProcess>(
        loop_, children_, environment, load_, ProberProcess::Handlers{received, died});
    lister->send(Kind::offers);
}

void Scout::finish_listing()
{
    std::exchange(found_, nullptr)(std::exchange(findings_, {}));
}

} // namespace moor::agent
