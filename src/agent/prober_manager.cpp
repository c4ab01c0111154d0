#include "agent/prober_manager.hpp"

#include "plan/providers.hpp"
#include "survey/survey.hpp"
#include "util/error.hpp"

namespace moor::agent {
namespace {

using rpc::Kind;

// For one fi_getinfo, or for opening one endpoint. The slowest healthy provider takes about a tenth of this.
constexpr auto provider_timeout = std::chrono::seconds(3);

// The first prober sizes its queues for the whole job, so that it fails where the ranks would. It loads
// libfabric before a NIC is chosen, though: on a node with unlike cards its queues fit them all, and the
// ranks', which fit only the chosen card, may be larger. A later prober only tests a few paths.
constexpr Rank peers_of_later_probers = 32;

// Finds the targets that the kernel would route through an interface that the policy excludes. TCP and UDP
// sockets are bound to a NIC's address, not to its interface, so the probe itself would pass. A tunnel or a
// bond counts as the interface, whatever lies under it.
std::vector<plan::FailedProbe> find_misrouted(const rpc::OpenEndpoints& open, const rpc::ProbeRequest& probe,
                                              const plan::Inventory& inventory)
{
    std::vector<plan::FailedProbe> misrouted;
    for (const rpc::ProbeTarget& target : probe.targets) {
        const IpAddress& source = open.nics.at(target.path.from_nic).address;
        if (plan::provider_of(open.provider).protocol.empty() || source.is_link_local()) {
            continue;
        }
        const std::uint32_t index = survey::query_route(source, IpAddress::from_socket(target.address));
        const auto egress = std::ranges::find(inventory.interfaces, index, &plan::Interface::index);
        if (index != 0 && egress != inventory.interfaces.end() && egress->medium != plan::Medium::loopback &&
            egress->match.verdict != plan::Verdict::allowed) {
            misrouted.push_back(
                {target.path, plan::Symptom::misrouted, plan::NeighbourState::unknown, {}, egress->name});
        }
    }
    return misrouted;
}

} // namespace

ProberManager::ProberManager(os::EventLoop& loop, std::shared_ptr<ForkServer> server,
                             const rpc::Join& request, prober::ProbeId probe_id, Rank job_size)
    : loop_(loop), server_(std::move(server)), environment_(request.environment), load_{probe_id, job_size}
{
    for (const char* filter : plan::libfabric_filters) {
        os::unset_variable(environment_, filter);
    }
}

void ProberManager::list_providers(std::function<void(const ProviderListing&)> on_listed)
{
    on_listed_ = std::move(on_listed);
    start_prober();
    prober_->send(Kind::provider_entries);
}

void ProberManager::open(const rpc::OpenEndpoints& open, std::uint16_t port,
                         std::vector<std::uint8_t> nic_of_rank, ResultHandler on_result)
{
    on_result_ = std::move(on_result);
    open_request_ = open;
    nic_of_rank_ = std::move(nic_of_rank);
    opening_nic_ = 0;
    is_opening_ = true;
    port_ = port;
    is_closing_ = prober_ != nullptr;
    if (prober_) {
        prober_->expect_reply(provider_timeout);
    } else {
        start_prober();
    }
    prober_->send(prober::OpenNics{open, port});
}

void ProberManager::probe(const rpc::ProbeRequest& probe, const plan::Inventory& inventory)
{
    if (auto misrouted = find_misrouted(open_request_, probe, inventory); !misrouted.empty()) {
        on_result_(rpc::ProbeResult{open_request_.round_id, std::nullopt, std::move(misrouted)});
    } else if (prober_) {
        rpc::ProbeRequest extended = probe;
        extended.timeout += prober_->extra_timeout();
        prober_->send(extended);
        prober_->expect_reply(extended.timeout + provider_timeout);
    } else {
        on_result_(rpc::ProbeResult{open_request_.round_id}); // the prober's death has been reported
    }
}

void ProberManager::close(std::function<void()> on_closed)
{
    on_closed_ = std::move(on_closed);
    if (!prober_) {
        finish_closing();
        return;
    }
    is_closing_ = true;
    prober_->send(Kind::close_endpoints);
    prober_->expect_reply(provider_timeout);
}

void ProberManager::finish_closing()
{
    is_closing_ = false;
    if (const auto on_closed = std::exchange(on_closed_, nullptr)) {
        on_closed();
    }
}

void ProberManager::stop_prober()
{
    prober_.reset();
    load_.peers = std::min(load_.peers, peers_of_later_probers);
}

void ProberManager::start_prober()
{
    prober_ = std::make_unique<ProberProcess>(
        loop_, *server_, environment_, load_,
        ProberProcess::Handlers{
            [this](const rpc::Frame& frame) { on_prober_message(frame); },
            [this](plan::FailureMode mode, const std::string& detail) { on_prober_died(mode, detail); }});
}

void ProberManager::on_prober_message(const rpc::Frame& frame)
{
    if (frame.kind == Kind::loaded) {
        on_loaded(frame.as<prober::Loaded>());
    } else if (frame.kind == Kind::provider_entries) {
        listing_.entries = frame.as<prober::ProviderEntries>().entries;
        finish_listing();
    } else if (frame.kind == Kind::opening) {
        opening_nic_ = frame.as<prober::Opening>().nic;
        is_closing_ = false;
        prober_->expect_reply(provider_timeout);
    } else if (frame.kind == Kind::endpoints_opened) {
        auto opened = frame.as<rpc::EndpointsOpened>();
        opened.nic_of_rank = nic_of_rank_;
        opened.cpu_wait = prober_->cpu_wait();
        is_opening_ = false;
        on_result_(opened);
    } else if (frame.kind == Kind::endpoints_closed) {
        if (is_opening_) {
            prober_->expect_reply(provider_timeout);
        }
        finish_closing();
    } else if (frame.kind == Kind::still_probing) {
        prober_->expect_reply(2 * provider_timeout);
    } else if (frame.kind == Kind::probe_result) {
        auto result = frame.as<rpc::ProbeResult>();
        if (is_opening_ || is_closing_) { // the result is from the previous round
            prober_->expect_reply(provider_timeout);
        }
        on_result_(result);
    }
}

void ProberManager::on_loaded(prober::Loaded loaded)
{
    listing_.lock_limit = loaded.lock_limit;
    provider_path_fault_ = std::move(loaded.provider_path_fault);
    if (loaded.error.empty()) {
        providers_ = std::move(loaded.providers);
        prober_->expect_reply(provider_timeout);
    } else if (on_listed_) {
        prober_.reset();
        listing_.error = std::move(loaded.error);
        finish_listing();
    } else {
        on_prober_died(plan::FailureMode::failed, loaded.error.substr(0, loaded.error.find('\n')));
    }
}

void ProberManager::on_prober_died(plan::FailureMode mode, const std::string& detail)
{
    prober_.reset();
    const plan::FailedTrial failure = {mode, opening_nic_, detail};
    if (on_listed_ && providers_.empty()) {
        listing_.error = fmt::format("libfabric {} as it loaded its providers: {}\n"
                                     "  try: run fi_info there, and take the provider at fault out of "
                                     "FI_PROVIDER_PATH or out of the installation",
                                     name_of(mode), detail);
        finish_listing();
    } else if (on_listed_) {
        list_separately();
    } else if (is_closing_) {
        if (is_opening_) { // the previous provider failed as it was closed, so the new one gets a fresh
                           // prober
            start_prober();
            prober_->send(prober::OpenNics{open_request_, port_});
        }
        finish_closing();
    } else if (std::exchange(is_opening_, false)) {
        on_result_(rpc::EndpointsOpened{open_request_.round_id, failure});
    } else if (on_result_) {
        on_result_(rpc::ProbeResult{open_request_.round_id, failure});
    }
}

// Some provider crashes or hangs the common fi_getinfo, so each one is now queried in a prober of its own.
void ProberManager::list_separately()
{
    for (const std::string& provider : providers_) {
        list_provider(provider);
    }
}

void ProberManager::list_provider(const std::string& provider)
{
    const auto done = [this, provider] {
        listers_.erase(provider);
        if (listers_.empty()) {
            finish_listing();
        }
    };
    const auto received = [this, provider, done](const rpc::Frame& frame) {
        if (frame.kind == Kind::provider_entries) {
            const std::vector<plan::ProviderEntry> entries = frame.as<prober::ProviderEntries>().entries;
            listing_.entries.insert(listing_.entries.end(), entries.begin(), entries.end());
            done();
        } else {
            listers_.at(provider)->expect_reply(provider_timeout);
        }
    };
    const auto died = [this, provider, done](plan::FailureMode mode, const std::string& detail) {
        listing_.hint += fmt::format("{}provider {} {} in fi_getinfo ({})", listing_.hint.empty() ? "" : "; ",
                                     provider, name_of(mode), detail);
        done();
    };

    os::Environment environment = environment_;
    os::set_variable(environment, "FI_PROVIDER", provider);
    auto& lister = listers_[provider] = std::make_unique<ProberProcess>(
        loop_, *server_, environment, load_, ProberProcess::Handlers{received, died});
    lister->send(Kind::provider_entries);
}

void ProberManager::finish_listing()
{
    if (listing_.hint.empty()) {
        listing_.hint = provider_path_fault_;
    }
    std::exchange(on_listed_, nullptr)(std::exchange(listing_, {}));
}

} // namespace moor::agent
