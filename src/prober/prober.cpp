#include "prober/prober.hpp"

#include "link/ofi/library.hpp"
#include "link/ofi/provider_list.hpp"
#include "os/host.hpp"
#include "prober/gpu_check.hpp"
#include "prober/messages.hpp"
#include "prober/path_probe.hpp"
#include "rpc/blocking_connection.hpp"
#include "survey/survey.hpp"
#include "util/poll_gap.hpp"

#include <sys/resource.h>

#include <deque>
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

void forbid_core_dumps()
{
    const rlimit none = {0, 0};
    setrlimit(RLIMIT_CORE, &none);
}

Loaded load_library(Rank peers)
{
    Loaded loaded;
    const char* provider_path = std::getenv("FI_PROVIDER_PATH");
    loaded.provider_path_fault = survey::check_provider_path(provider_path != nullptr ? provider_path : "");
    if (const std::uint64_t limit = os::own_limit(RLIMIT_MEMLOCK).hard; limit != RLIM_INFINITY) {
        loaded.lock_limit = limit;
    }

    std::set<std::string> names;
    try {
        best_gpu_path();
        fi_info* listed = nullptr;
        ofi::library(peers).getinfo(ofi::api_version, nullptr, nullptr, FI_PROV_ATTR_ONLY, nullptr, &listed);
        const ofi::Info owner(listed);
        for (const fi_info* entry = listed; entry != nullptr; entry = entry->next) {
            if (const std::string name = entry->fabric_attr->prov_name; !name.starts_with("ofi_")) {
                names.insert(name);
            }
        }
    } catch (const Error& error) {
        loaded.error = error.what();
    }
    loaded.providers.assign(names.begin(), names.end());
    return loaded;
}

plan::FailedTrial as_failed_trial(const ofi::FabricError& error, std::size_t index)
{
    return {plan::FailureMode::failed, static_cast<std::uint8_t>(index),
            fmt::format("{}: {}", error.call, ofi::library().strerror(error.code)),
            static_cast<std::uint32_t>(error.code)};
}

class Prober {
public:
    void serve()
    {
        while (!agent_.is_closed()) {
            const Duration interval =
                Clock::now() - last_activity_ < busy_period ? busy_poll_interval : idle_poll_interval;
            if (const auto frame = links_.empty() ? agent_.receive() : agent_.receive(interval)) {
                on_agent_message(*frame);
                last_activity_ = last_poll_ = Clock::now();
            }
            poll();
        }
    }

private:
    void on_agent_message(const rpc::Frame& frame)
    {
        if (frame.kind == rpc::Kind::load) {
            load_ = frame.as<Load>();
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
        request_.reset();
        probes_.clear();
        links_.clear();
    }

    rpc::EndpointsOpened open(const OpenNics& request)
    {
        close();
        open_request_ = request.open;
        rpc::EndpointsOpened opened = {open_request_.round_id};
        const std::size_t peers = std::max<std::size_t>(load_.peers, 64);
        const std::uint64_t token =
            load_.probe_id.token + open_request_.round_id; // earlier rounds get no answer
        opened.gpu_path = best_gpu_path();
        for (plan::Nic& nic : open_request_.nics) {
            nic.gpu_direct = best_gpu_path() == plan::GpuPath::direct;
            const std::size_t index = opened.addresses.size();
            agent_.send(Opening{static_cast<std::uint8_t>(index)});
            try {
                links_
                    .emplace_back(TrialLink::Setup{open_request_.provider, nic, request.port, peers,
                                                   large_probe_size(open_request_.provider), token,
                                                   load_.probe_id.node})
                    .poll();
            } catch (const ofi::FabricError& error) {
                close();
                return {open_request_.round_id,
                        as_failed_trial(error, index),
                        {},
                        {},
                        nic.address && !os::is_address_up(nic.address)};
            }
            opened.addresses.push_back(links_.back().address());
            if (nic.gpu_direct) {
                opened.gpu_path = std::min(opened.gpu_path, links_.back().gpu_path());
            }
        }
        return opened;
    }

    void start_probe(const rpc::ProbeRequest& request)
    {
        request_ = request;
        elapsed_ = {};
        next_progress_report_ = request.timeout;
        for (const rpc::ProbeTarget& target : request.targets) {
            if (const std::size_t nic = target.path.from_nic; nic < links_.size()) {
                probes_.emplace_back(links_[nic], open_request_.provider, open_request_.nics[nic], target);
            }
        }
    }

    // If an endpoint fails, this reports it and closes all of them.
    void poll_links()
    {
        for (std::size_t index = 0; index < links_.size(); index++) {
            try {
                for (int count = 0; count < 64 && links_[index].poll(); count++) {
                    last_activity_ = Clock::now();
                }
            } catch (const ofi::FabricError& error) {
                agent_.send(rpc::ProbeResult{open_request_.round_id, as_failed_trial(error, index)});
                close();
            }
        }
    }

    void poll()
    {
        poll_links();
        const Instant now = Clock::now();
        elapsed_ += count_poll_gap(last_poll_, now);
        if (request_) {
            report_if_settled();
        }
    }

    // Sends the ProbeResult once every probe has passed or failed.
    void report_if_settled()
    {
        bool is_settled = true;
        for (PathProbe& probe : probes_) {
            is_settled = probe.is_settled(*request_, elapsed_) && is_settled;
        }
        if (!is_settled) {
            if (elapsed_ >= next_progress_report_) {
                next_progress_report_ = elapsed_ + 1s;
                agent_.send(rpc::Kind::still_probing);
            }
            return;
        }
        rpc::ProbeResult result = {open_request_.round_id};
        for (const PathProbe& probe : probes_) {
            if (auto failure = probe.failure(elapsed_)) {
                result.failed_probes.push_back(std::move(*failure));
            }
        }
        request_.reset();
        probes_.clear();
        agent_.send(result);
    }

    rpc::BlockingConnection agent_{os::Descriptor(prober_socket)};
    Load load_;
    rpc::OpenEndpoints open_request_;
    std::deque<TrialLink> links_; // by NIC
    std::optional<rpc::ProbeRequest> request_;
    std::deque<PathProbe> probes_;
    Duration elapsed_ = {}; // since the ProbeRequest, less the time that this process could not run
    Duration next_progress_report_ = {}; // when to send still_probing
    Instant last_poll_;
    Instant last_activity_;
};

} // namespace

void run_prober()
{
    Prober().serve();
}

} // namespace moor::prober
