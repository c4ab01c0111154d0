#include "prober/prober.hpp"

#include "link/ofi/library.hpp"
#include "link/ofi/provider_list.hpp"
#include "os/host.hpp"
#include "os/tcp_probe.hpp"
#include "os/tcp_socket.hpp"
#include "prober/echo.hpp"
#include "rpc/blocking_connection.hpp"
#include "survey/survey.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>
#include <set>

namespace moor::prober {
namespace {

using namespace std::chrono_literals;
namespace ofi = link::ofi;

// Providers make progress only while they are polled, but the starting ranks need the CPUs. So the prober
// polls quickly only for `busy_period` after any activity.
constexpr Duration busy_poll_interval = 50us;
constexpr Duration idle_poll_interval = 1ms;
constexpr Duration busy_period = 20ms;

// A longer gap between two polls means that this process was stopped or starved. The excess does not count
// towards timeouts.
constexpr Duration max_poll_gap = 50ms;

// The TCP providers do not report a refused connection or a missing route. After this long without a reply, a
// plain TCP connect tests the path.
constexpr Duration tcp_probe_delay = 200ms;

// A path counts as alive for this long after a TCP probe was accepted or refused.
constexpr Duration tcp_answer_lifetime = 2s;

// Extra time for a port that accepts connections. The provider's own connection may have lost its first
// packets, which TCP retransmits after 1 and 3 s. Once a round has timed out the hub shortens the timeout,
// and then no extra time is given, so that a job with no working network fails quickly.
Duration retransmission_allowance(const rpc::ProbeRequest& probe)
{
    return probe.timeout >= 3s ? 1500ms : 0ms;
}

void forbid_core_dumps()
{
    const rlimit none = {0, 0};
    setrlimit(RLIMIT_CORE, &none);
}

Loaded load_library(Rank peers)
{
    std::set<std::string> names;
    try {
        fi_info* listed = nullptr;
        ofi::library(peers).getinfo(ofi::api_version, nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr, &listed);
        const ofi::Info owner(listed);
        for (const fi_info* entry = listed; entry != nullptr; entry = entry->next) {
            if (const std::string name = entry->fabric_attr->prov_name; !name.starts_with("ofi_")) {
                names.insert(name);
            }
        }
    } catch (const Error& error) {
        return {{}, error.what()};
    }
    return {{names.begin(), names.end()}, ""};
}

plan::FailedTrial as_failed_trial(const ofi::FabricError& error, std::size_t index)
{
    return {plan::FailureMode::failed, static_cast<std::uint8_t>(index),
            fmt::format("{}: {}", error.call, ofi::library().strerror(error.code)),
            static_cast<std::uint32_t>(error.code)};
}

std::optional<plan::Symptom> conclusive_symptom(int error)
{
    if (error == ECONNREFUSED) {
        return plan::Symptom::refused;
    }
    if (error == EHOSTUNREACH || error == ENETUNREACH || error == ENETDOWN) {
        return plan::Symptom::unreachable;
    }
    return std::nullopt;
}

class Prober {
public:
    void serve()
    {
        while (!agent_.is_closed()) {
            const Duration interval =
                Clock::now() - last_activity_ < busy_period ? busy_poll_interval : idle_poll_interval;
            if (const auto frame = endpoints_.empty() ? agent_.receive() : agent_.receive(interval)) {
                on_agent_message(*frame);
                last_activity_ = last_poll_ = Clock::now();
            }
            poll();
        }
    }

private:
    // What is known about a ping's path apart from the replies. Times are values of `elapsed_`.
    struct PathEvidence {
        std::optional<os::ConnectAttempt> first_connect; // kept open: an ARP failure takes seconds to show
        std::optional<os::TcpProbe> tcp_probe;
        std::optional<Duration> answered_at;
        bool has_listener = false;
        std::optional<Duration> large_since;
    };

    void on_agent_message(const rpc::Frame& frame)
    {
        if (frame.kind == rpc::Kind::load) {
            load_ = frame.as<Load>();
            os::apply_limits(load_.limits);
            forbid_core_dumps();
            agent_.send(load_library(load_.peers));
        } else if (frame.kind == rpc::Kind::provider_entries) {
            agent_.send(ProviderEntries{ofi::list_providers()});
        } else if (frame.kind == rpc::Kind::open_nics) {
            agent_.send(open(frame.as<OpenNics>()));
        } else if (frame.kind == rpc::Kind::probe_request) {
            start_probe(frame.as<rpc::ProbeRequest>());
        } else if (frame.kind == rpc::Kind::close_endpoints) {
            close();
            agent_.send(rpc::Kind::endpoints_closed);
        }
    }

    void close()
    {
        probe_.reset();
        evidence_.clear();
        endpoints_.clear();
    }

    rpc::EndpointsOpened open(const OpenNics& request)
    {
        close();
        open_request_ = request.open;
        rpc::EndpointsOpened opened = {open_request_.round_id};
        const std::size_t peers = std::max<std::size_t>(load_.peers, 64);
        for (const plan::Nic& nic : open_request_.nics) {
            const std::size_t index = opened.addresses.size();
            agent_.send(Opening{static_cast<std::uint8_t>(index)});
            try {
                const plan::Rail rail = nic.rail(open_request_.provider, request.port);
                endpoints_.emplace_back(rail, nic.index, peers, load_.probe_id, open_request_.round_id)
                    .poll();
            } catch (const ofi::FabricError& error) {
                close();
                return {open_request_.round_id,
                        as_failed_trial(error, index),
                        {},
                        {},
                        nic.address && !os::is_address_up(nic.address)};
            }
            opened.addresses.push_back(endpoints_.back().address());
        }
        return opened;
    }

    void start_probe(const rpc::ProbeRequest& probe)
    {
        probe_ = probe;
        elapsed_ = {};
        next_progress_report_ = probe.timeout;
        for (const rpc::ProbeTarget& target : probe.targets) {
            if (!with_endpoint(target.path.from_nic,
                               [&](EchoEndpoint& endpoint) { endpoint.add_ping(target); })) {
                return;
            }
        }
    }

    // Runs `action` on one NIC's endpoint. If the endpoint fails, this reports it, closes all endpoints and
    // returns false.
    bool with_endpoint(std::size_t index, const std::function<void(EchoEndpoint&)>& action)
    {
        try {
            if (index < endpoints_.size()) {
                action(endpoints_[index]);
            }
            return true;
        } catch (const ofi::FabricError& error) {
            agent_.send(rpc::ProbeResult{open_request_.round_id, as_failed_trial(error, index)});
            close();
            return false;
        }
    }

    void poll()
    {
        for (std::size_t index = 0; index < endpoints_.size(); index++) {
            with_endpoint(index, [this](EchoEndpoint& endpoint) {
                for (int count = 0; count < 64 && endpoint.poll(); count++) {
                    last_activity_ = Clock::now();
                }
            });
        }
        const Instant now = Clock::now();
        elapsed_ += std::min(now - std::exchange(last_poll_, now), max_poll_gap);
        if (probe_) {
            report_if_settled(*probe_);
        }
    }

    // Sends the ProbeResult once every ping has been answered or has failed.
    void report_if_settled(const rpc::ProbeRequest& probe)
    {
        std::vector<std::pair<const EchoEndpoint::Ping*, plan::Symptom>> failures;
        bool is_settled = true;
        for (const EchoEndpoint& endpoint : endpoints_) {
            for (const EchoEndpoint::Ping& ping : endpoint.pings()) {
                if (ping.stage == EchoEndpoint::Ping::Stage::answered) {
                    continue;
                }
                const auto symptom = symptom_of(ping, probe);
                failures.emplace_back(&ping, symptom.value_or(plan::Symptom::timed_out));
                is_settled = is_settled && symptom;
            }
        }
        if (!is_settled) {
            if (elapsed_ >= next_progress_report_) {
                next_progress_report_ = elapsed_ + 1s;
                agent_.send(rpc::Kind::still_probing);
            }
            return;
        }
        rpc::ProbeResult result = {open_request_.round_id};
        for (const auto& [ping, symptom] : failures) {
            result.failed_probes.push_back(describe(*ping, symptom));
        }
        probe_.reset();
        agent_.send(result);
    }

    // Why the ping has failed, or nothing if it may still succeed.
    std::optional<plan::Symptom> symptom_of(const EchoEndpoint::Ping& ping, const rpc::ProbeRequest& probe)
    {
        if (ping.reached_wrong_peer) {
            return plan::Symptom::wrong_peer;
        }
        PathEvidence& evidence = evidence_[&ping];
        if (ping.stage == EchoEndpoint::Ping::Stage::large) {
            evidence.large_since = evidence.large_since.value_or(elapsed_);
            const bool is_lost = elapsed_ >= *evidence.large_since + probe.timeout + probe.extra_timeout;
            return is_lost ? std::optional(plan::Symptom::large_lost) : std::nullopt;
        }
        auto symptom = conclusive_symptom(ping.error);
        if (!symptom && elapsed_ >= tcp_probe_delay) {
            symptom = conclusive_symptom(run_tcp_probe(ping, evidence));
        }
        Duration timeout = probe.timeout;
        if (evidence.answered_at && elapsed_ - *evidence.answered_at < tcp_answer_lifetime) {
            timeout += probe.extra_timeout +
                       (evidence.has_listener ? retransmission_allowance(probe) : Duration::zero());
        }
        if (elapsed_ >= timeout) {
            return symptom.value_or(ping.error != 0 ? plan::Symptom::error : plan::Symptom::timed_out);
        }
        return probe.keeps_retrying ? std::nullopt : symptom;
    }

    // Makes plain TCP connections to the ping's target. If the provider uses TCP too, returns the error of
    // the first connection.
    int run_tcp_probe(const EchoEndpoint::Ping& ping, PathEvidence& evidence)
    {
        const plan::Nic& nic = open_request_.nics.at(ping.target.path.from_nic);
        if (!nic.address) {
            return 0;
        }
        if (!evidence.tcp_probe) {
            const plan::FabricAddress target = plan::with_ipv6_scope(ping.target.address, nic.index);
            const plan::FabricAddress source = nic.address.socket(0, nic.index);
            evidence.tcp_probe.emplace(target, source);
            if (open_request_.provider.starts_with("tcp") || open_request_.provider.starts_with("net")) {
                evidence.first_connect = os::begin_connecting(target, source);
            }
        }
        if (const auto answer = evidence.tcp_probe->poll_answer(); answer != os::TcpProbe::Answer::none) {
            evidence.answered_at = elapsed_;
            evidence.has_listener = evidence.first_connect && answer == os::TcpProbe::Answer::accepted;
        }
        if (evidence.first_connect && evidence.first_connect->error == 0) {
            evidence.first_connect->error = os::connection_error(evidence.first_connect->socket);
        }
        return evidence.first_connect ? evidence.first_connect->error : 0;
    }

    plan::FailedProbe describe(const EchoEndpoint::Ping& ping, plan::Symptom symptom) const
    {
        const plan::Nic& nic = open_request_.nics.at(ping.target.path.from_nic);
        const auto peer = IpAddress::from_socket(ping.target.address);
        return {ping.target.path, symptom,
                nic.address ? survey::query_neighbour_table(nic.index, peer) : plan::NeighbourState::unknown,
                std::chrono::duration_cast<std::chrono::milliseconds>(elapsed_),
                ping.error != 0 ? ofi::library().strerror(ping.error) : ""};
    }

    rpc::BlockingConnection agent_{os::Descriptor(prober_socket)};
    Load load_;
    rpc::OpenEndpoints open_request_;
    std::deque<EchoEndpoint> endpoints_;
    std::optional<rpc::ProbeRequest> probe_;
    std::map<const EchoEndpoint::Ping*, PathEvidence> evidence_;
    Duration elapsed_ = {}; // since the ProbeRequest, less the time that this process could not run
    Duration next_progress_report_ = {}; // when to send still_probing
    Instant last_poll_;
    Instant last_activity_;
};

} // namespace

void run_prober()
{
    prctl(PR_SET_PDEATHSIG, SIGKILL); // it may be stuck in a provider when the agent exits
    Prober().serve();
}

} // namespace moor::prober
