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

// Providers make progress only while they are polled, and the ranks need the CPUs to start.
constexpr Duration brisk_nap = 50us;
constexpr Duration idle_nap = 1ms;
constexpr Duration brisk_period = 20ms;

// Any longer gap between two polls is time that this process was stopped or starved.
constexpr Duration longest_gap = 50ms;

// The TCP providers say nothing of a refusal or a missing route. After this long, a plain socket asks.
constexpr Duration time_before_knocking = 200ms;

// A path that has answered no knock for this long shows no sign of life.
constexpr Duration knock_lasts = 2s;

// If a port takes connections, the provider's own may have lost its first packets, which TCP repeats after 1
// and 3 s. A hopeless job can afford to wait for that only until a round has timed out, and cut the patience.
Duration time_for_listener(const rpc::ProbeRequest& probe)
{
    return probe.timeout >= 3s ? 1500ms : 0ms;
}

void forbid_core_dumps()
{
    const rlimit none = {0, 0};
    setrlimit(RLIMIT_CORE, &none);
}

Loaded load_library(Rank job_size)
{
    std::set<std::string> names;
    try {
        fi_info* listed = nullptr;
        ofi::library(job_size).getinfo(ofi::api_version, nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr,
                                       &listed);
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

plan::FailedTrial as_trial(const ofi::FabricError& error, std::size_t lane)
{
    return {plan::FailureMode::failed, static_cast<std::uint8_t>(lane),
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
            const Duration nap = Clock::now() - last_activity_ < brisk_period ? brisk_nap : idle_nap;
            if (const auto frame = echoes_.empty() ? agent_.receive() : agent_.receive(nap)) {
                obey(*frame);
                last_activity_ = last_poll_ = Clock::now();
            }
            poll();
        }
    }

private:
    // What is known of a question's path, apart from its echoes. Times are on the clock of `waited_`.
    struct Signs {
        std::optional<os::ConnectAttempt>
            first_knock; // kept, since a missing neighbour shows only after seconds
        std::optional<os::TcpProbe> knocker;
        std::optional<Duration> answered_at;
        bool has_listener = false;
        std::optional<Duration> large_since;
    };

    void obey(const rpc::Frame& frame)
    {
        if (frame.kind == rpc::Kind::load) {
            load_ = frame.as<Load>();
            os::apply_limits(load_.limits);
            forbid_core_dumps();
            agent_.send(load_library(load_.job_size));
        } else if (frame.kind == rpc::Kind::provider_entries) {
            agent_.send(ProviderEntries{ofi::list_providers()});
        } else if (frame.kind == rpc::Kind::open_nics) {
            agent_.send(open(frame.as<OpenNics>()));
        } else if (frame.kind == rpc::Kind::probe_request) {
            begin(frame.as<rpc::ProbeRequest>());
        }
    }

    void close()
    {
        probe_.reset();
        signs_.clear();
        echoes_.clear();
    }

    rpc::EndpointsOpened open(const OpenNics& order)
    {
        close();
        open_ = order.open;
        rpc::EndpointsOpened opened = {open_.round_id};
        const std::size_t peers = std::max<std::size_t>(load_.job_size, 64);
        for (const plan::Nic& lane : open_.nics) {
            const std::size_t index = opened.addresses.size();
            agent_.send(Opening{static_cast<std::uint8_t>(index)});
            try {
                const plan::Rail rail = lane.rail(open_.provider, order.port);
                echoes_.emplace_back(rail, lane.index, peers, load_.badge, open_.round_id).poll();
            } catch (const ofi::FabricError& error) {
                close();
                return {open_.round_id,
                        as_trial(error, index),
                        {},
                        {},
                        lane.address && !os::is_address_up(lane.address)};
            }
            opened.addresses.push_back(echoes_.back().address());
        }
        return opened;
    }

    void begin(const rpc::ProbeRequest& probe)
    {
        probe_ = probe;
        waited_ = {};
        next_word_ = probe.timeout;
        for (const rpc::ProbeTarget& target : probe.targets) {
            if (!on_lane(target.path.from_nic, [&](Echo& echo) { echo.ask(target); })) {
                return;
            }
        }
    }

    // False if the endpoint has failed, which ends the wave here.
    bool on_lane(std::size_t lane, const std::function<void(Echo&)>& action)
    {
        try {
            if (lane < echoes_.size()) {
                action(echoes_[lane]);
            }
            return true;
        } catch (const ofi::FabricError& error) {
            agent_.send(rpc::ProbeResult{open_.round_id, as_trial(error, lane)});
            close();
            return false;
        }
    }

    void poll()
    {
        for (std::size_t lane = 0; lane < echoes_.size(); lane++) {
            on_lane(lane, [this](Echo& echo) {
                for (int count = 0; count < 64 && echo.poll(); count++) {
                    last_activity_ = Clock::now();
                }
            });
        }
        const Instant now = Clock::now();
        waited_ += std::min(now - std::exchange(last_poll_, now), longest_gap);
        if (probe_) {
            judge(*probe_);
        }
    }

    // Answers the agent once every question has been answered or has failed.
    void judge(const rpc::ProbeRequest& probe)
    {
        std::vector<std::pair<const Echo::Question*, plan::Symptom>> failures;
        bool is_settled = true;
        for (const Echo& echo : echoes_) {
            for (const Echo::Question& question : echo.questions()) {
                if (question.stage == Echo::Question::Stage::answered) {
                    continue;
                }
                const auto symptom = symptom_of(question, probe);
                failures.emplace_back(&question, symptom.value_or(plan::Symptom::timed_out));
                is_settled = is_settled && symptom;
            }
        }
        if (!is_settled) {
            if (waited_ >= next_word_) {
                next_word_ = waited_ + 1s;
                agent_.send(rpc::Kind::still_probing);
            }
            return;
        }
        rpc::ProbeResult probed = {open_.round_id};
        for (const auto& [question, symptom] : failures) {
            probed.failed_probes.push_back(describe(*question, symptom));
        }
        probe_.reset();
        agent_.send(probed);
    }

    // None while there is hope.
    std::optional<plan::Symptom> symptom_of(const Echo::Question& question, const rpc::ProbeRequest& probe)
    {
        if (question.met_stranger) {
            return plan::Symptom::wrong_peer;
        }
        Signs& signs = signs_[&question];
        if (question.stage == Echo::Question::Stage::large) {
            signs.large_since = signs.large_since.value_or(waited_);
            const bool is_lost = waited_ >= *signs.large_since + probe.timeout + probe.extra_timeout;
            return is_lost ? std::optional(plan::Symptom::large_lost) : std::nullopt;
        }
        auto symptom = conclusive_symptom(question.error);
        if (!symptom && waited_ >= time_before_knocking) {
            symptom = conclusive_symptom(knock(question, signs));
        }
        Duration patience = probe.timeout;
        if (signs.answered_at && waited_ - *signs.answered_at < knock_lasts) {
            patience +=
                probe.extra_timeout + (signs.has_listener ? time_for_listener(probe) : Duration::zero());
        }
        if (waited_ >= patience) {
            return symptom.value_or(question.error != 0 ? plan::Symptom::error : plan::Symptom::timed_out);
        }
        return probe.keeps_retrying ? std::nullopt : symptom;
    }

    // Makes plain TCP connections to the same place. Gives the first one's error, if the provider uses TCP
    // too.
    int knock(const Echo::Question& question, Signs& signs)
    {
        const plan::Nic& lane = open_.nics.at(question.target.path.from_nic);
        if (!lane.address) {
            return 0;
        }
        if (!signs.knocker) {
            const plan::FabricAddress target = plan::with_ipv6_scope(question.target.address, lane.index);
            const plan::FabricAddress source = lane.address.socket(0, lane.index);
            signs.knocker.emplace(target, source);
            if (open_.provider.starts_with("tcp") || open_.provider.starts_with("net")) {
                signs.first_knock = os::begin_connecting(target, source);
            }
        }
        if (const auto answer = signs.knocker->poll_answer(); answer != os::TcpProbe::Answer::none) {
            signs.answered_at = waited_;
            signs.has_listener = signs.first_knock && answer == os::TcpProbe::Answer::accepted;
        }
        if (signs.first_knock && signs.first_knock->error == 0) {
            signs.first_knock->error = os::connection_error(signs.first_knock->socket);
        }
        return signs.first_knock ? signs.first_knock->error : 0;
    }

    plan::FailedProbe describe(const Echo::Question& question, plan::Symptom symptom) const
    {
        const plan::Nic& lane = open_.nics.at(question.target.path.from_nic);
        const auto peer = IpAddress::from_socket(question.target.address);
        return {question.target.path, symptom,
                lane.address ? survey::query_neighbour_table(lane.index, peer)
                             : plan::NeighbourState::unknown,
                std::chrono::duration_cast<std::chrono::milliseconds>(waited_),
                question.error != 0 ? ofi::library().strerror(question.error) : ""};
    }

    rpc::BlockingConnection agent_{os::Descriptor(prober_socket)};
    Load load_;
    rpc::OpenEndpoints open_;
    std::deque<Echo> echoes_;
    std::optional<rpc::ProbeRequest> probe_;
    std::map<const Echo::Question*, Signs> signs_;
    Duration waited_ = {};
    Duration next_word_ = {}; // to the agent, on that clock
    Instant last_poll_;
    Instant last_activity_;
};

} // namespace

void run_prober()
{
    prctl(PR_SET_PDEATHSIG, SIGKILL); // it may be stuck in a provider when the agent goes
    Prober().serve();
}

} // namespace moor::prober
