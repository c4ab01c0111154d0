#include "agent/prober_manager.hpp"

#include "plan/providers.hpp"
#include "survey/survey.hpp"
#include "util/error.hpp"

#include <sys/resource.h>

namespace moor::agent {
namespace {

using rpc::Kind;

// For one query, or for opening one endpoint. The slowest healthy provider takes about a tenth of this.
constexpr auto time_for_provider = std::chrono::seconds(3);

// TCP and UDP are bound to a lane's address, not to its interface, and a probe would pass either way.
// A tunnel or a bond counts as the interface, whatever lies under it.
std::vector<plan::FailedProbe> find_strays(const rpc::OpenEndpoints& open, const rpc::ProbeRequest& probe,
                                           const plan::Inventory& inventory)
{
    std::vector<plan::FailedProbe> strays;
    for (const rpc::ProbeTarget& target : probe.targets) {
        const IpAddress& source = open.nics.at(target.path.from_nic).address;
        if (plan::protocol_of(open.provider).empty() || source.is_link_local()) {
            continue;
        }
        const std::uint32_t index = survey::query_route(source, IpAddress::from_socket(target.address));
        const auto exit = std::ranges::find(inventory.interfaces, index, &plan::Interface::index);
        if (index != 0 && exit != inventory.interfaces.end() && exit->medium != plan::Medium::loopback &&
            exit->match.verdict != plan::Verdict::allowed) {
            strays.push_back(
                {target.path, plan::Symptom::misrouted, plan::NeighbourState::unknown, {}, exit->name});
        }
    }
    return strays;
}

} // namespace

ProberManager::ProberManager(os::EventLoop& loop, Children& children, const rpc::Join& request,
                             prober::ProbeId badge, Rank job_size)
    : loop_(loop),
      children_(children),
      environment_(request.environment),
      load_{request.limits, badge, job_size}
{
    for (const char* filter : plan::libfabric_filters) {
        os::unset_variable(environment_, filter);
    }
    // Before it looks for a device, the verbs provider reads all of /proc/kallsyms, which takes 0.1 s.
    if (access("/dev/infiniband", F_OK) != 0) {
        os::set_variable(environment_, "FI_PROVIDER", "^verbs");
    }
}

plan::LockLimit ProberManager::lock_limit() const
{
    rlimit own = {};
    getrlimit(RLIMIT_MEMLOCK, &own);
    const auto ranks = std::ranges::find(load_.limits, RLIMIT_MEMLOCK, &os::ResourceLimit::resource);
    const rlim_t limit =
        ranks != load_.limits.end() ? std::min<rlim_t>(ranks->hard, own.rlim_max) : own.rlim_max;
    return limit == RLIM_INFINITY ? plan::LockLimit() : limit;
}

void ProberManager::list_offers(std::function<void(const Findings&)> found)
{
    found_ = std::move(found);
    start_prober();
    prober_->send(Kind::provider_entries);
}

void ProberManager::open(const rpc::OpenEndpoints& open, std::uint16_t port, std::vector<std::uint8_t> seats,
                         Answer answer)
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
    prober_->send(prober::OpenNics{open, port});
}

void ProberManager::probe(const rpc::ProbeRequest& probe, const plan::Inventory& inventory)
{
    if (auto strays = find_strays(open_, probe, inventory); !strays.empty()) {
        answer_(rpc::ProbeResult{open_.round_id, std::nullopt, std::move(strays)});
    } else if (prober_) {
        rpc::ProbeRequest lenient = probe;
        lenient.timeout += prober_->allowance();
        prober_->send(lenient);
        prober_->expect_answer(lenient.timeout + time_for_provider);
    } else {
        answer_(rpc::ProbeResult{open_.round_id}); // its death has been reported
    }
}

void ProberManager::start_prober()
{
    prober_ = std::make_unique<ProberProcess>(
        loop_, children_, environment_, load_,
        ProberProcess::Handlers{
            [this](const rpc::Frame& frame) { hear(frame); },
            [this](plan::FailureMode ending, const std::string& detail) { mourn(ending, detail); }});
}

void ProberManager::hear(const rpc::Frame& frame)
{
    if (frame.kind == Kind::loaded) {
        hear_loaded(frame.as<prober::Loaded>());
    } else if (frame.kind == Kind::provider_entries) {
        findings_.offers = frame.as<prober::ProviderEntries>().entries;
        finish_listing();
    } else if (frame.kind == Kind::opening) {
        lane_ = frame.as<prober::Opening>().lane;
        is_closing_ = false;
        prober_->expect_answer(time_for_provider);
    } else if (frame.kind == Kind::endpoints_opened) {
        auto opened = frame.as<rpc::EndpointsOpened>();
        opened.nic_of_rank = seats_;
        opened.cpu_wait = prober_->crowding();
        is_opening_ = false;
        answer_(opened);
    } else if (frame.kind == Kind::still_probing) {
        prober_->expect_answer(2 * time_for_provider);
    } else if (frame.kind == Kind::probe_result) {
        auto probed = frame.as<rpc::ProbeResult>();
        if (is_opening_) { // about the last wave
            prober_->expect_answer(time_for_provider);
        }
        answer_(probed);
    }
}

void ProberManager::hear_loaded(prober::Loaded loaded)
{
    if (loaded.error.empty()) {
        providers_ = std::move(loaded.providers);
        prober_->expect_answer(time_for_provider);
    } else if (found_) {
        prober_.reset();
        findings_.error = std::move(loaded.error);
        finish_listing();
    } else {
        mourn(plan::FailureMode::failed, loaded.error.substr(0, loaded.error.find('\n')));
    }
}

void ProberManager::mourn(plan::FailureMode ending, const std::string& detail)
{
    prober_.reset();
    const plan::FailedTrial failure = {ending, lane_, detail};
    if (found_ && providers_.empty()) {
        findings_.error = fmt::format("libfabric {} as it loaded its providers: {}\n"
                                      "  try: run fi_info there, and take the provider at fault out of "
                                      "FI_PROVIDER_PATH or out of the installation",
                                      name_of(ending), detail);
        finish_listing();
    } else if (found_) {
        list_one_by_one();
    } else if (std::exchange(is_closing_, false)) { // the last provider's doing, so this one starts afresh
        start_prober();
        prober_->send(prober::OpenNics{open_, port_});
    } else if (std::exchange(is_opening_, false)) {
        answer_(rpc::EndpointsOpened{open_.round_id, failure});
    } else if (answer_) {
        answer_(rpc::ProbeResult{open_.round_id, failure});
    }
}

// One of the providers spoils the query for all, so each is now asked in a process of its own.
void ProberManager::list_one_by_one()
{
    for (const std::string& provider : providers_) {
        list_alone(provider);
    }
}

void ProberManager::list_alone(const std::string& provider)
{
    const auto done = [this, provider] {
        listers_.erase(provider);
        if (listers_.empty()) {
            finish_listing();
        }
    };
    const auto received = [this, provider, done](const rpc::Frame& frame) {
        if (frame.kind == Kind::provider_entries) {
            const std::vector<plan::ProviderEntry> offers = frame.as<prober::ProviderEntries>().entries;
            findings_.offers.insert(findings_.offers.end(), offers.begin(), offers.end());
            done();
        } else {
            listers_.at(provider)->expect_answer(time_for_provider);
        }
    };
    const auto died = [this, provider, done](plan::FailureMode ending, const std::string& detail) {
        findings_.remark +=
            fmt::format("{}provider {} {} in fi_getinfo ({})", findings_.remark.empty() ? "" : "; ", provider,
                        name_of(ending), detail);
        done();
    };

    os::Environment environment = environment_;
    os::set_variable(environment, "FI_PROVIDER", provider);
    auto& lister = listers_[provider] = std::make_unique<ProberProcess>(
        loop_, children_, environment, load_, ProberProcess::Handlers{received, died});
    lister->send(Kind::provider_entries);
}

void ProberManager::finish_listing()
{
    std::exchange(found_, nullptr)(std::exchange(findings_, {}));
}

} // namespace moor::agent
