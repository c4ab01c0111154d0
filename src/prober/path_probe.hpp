// The probe of one path: it fetches data by each operation that the job will use, in turn, and says why if
// one fails.
#pragma once

#include "os/tcp_probe.hpp"
#include "os/tcp_socket.hpp"
#include "prober/trial_link.hpp"
#include "rpc/messages.hpp"

#include <optional>

namespace moor::prober {

// The size of a probe's large transfer. It is above the provider's own thresholds, whatever the job's size.
Bytes large_probe_size(const std::string& provider);

// Times are since the request, less the time that this process could not run.
class PathProbe {
public:
    // `link`, which is open on `nic`, must outlive this object.
    PathProbe(TrialLink& link, const std::string& provider, plan::Nic nic, rpc::ProbeTarget target);

    // Call it after the link has been polled. Returns whether the probe has passed or failed.
    bool is_settled(const rpc::ProbeRequest& request, Duration now);

    // Of a settled probe.
    std::optional<plan::FailedProbe> failure(Duration now) const;

private:
    bool start_next_operation();
    std::optional<plan::Symptom> symptom_of_silence(const rpc::ProbeRequest& request, Duration now);
    int run_tcp_probe(Duration now);

    TrialLink& link_;
    plan::Nic nic_;
    rpc::ProbeTarget target_;
    bool uses_tcp_;
    TrialLink::Fetch& fetch_;
    std::vector<std::pair<plan::ProbeOperation, Bytes>> operations_;
    std::size_t started_operations_ = 0;
    Duration operation_began_ = {};
    std::optional<plan::Symptom> symptom_;

    // What is known about the path apart from the answers.
    std::optional<os::ConnectAttempt> first_connect_; // kept open: an ARP failure takes seconds to show
    std::optional<os::TcpProbe> tcp_probe_;
    std::optional<Duration> tcp_answered_at_;
    bool has_listener_ = false;
};

} // namespace moor::prober
