// Measures the latency, bandwidth and packet loss of one path, over the same kind of link that a rank uses.
// Every wait has a deadline, and no fault is fatal.
#pragma once

#include "doctor/report.hpp"
#include "os/descriptor.hpp"
#include "plan/plan.hpp"
#include "prober/trial_link.hpp"
#include "util/clock.hpp"

namespace moor::doctor {

// A node's end of the paths that are measured.
struct BenchEndpoint {
    std::string provider;
    plan::Nic nic;
    Ports ports = {}; // the ports that it may listen on; set locally, and not sent

    void fields(auto& visit) { visit.all(provider, nic); }
};

// Each object measures with only one partner, because a provider that has lost a connection may fail with the
// next partner too.
class PathBench {
public:
    // Throws an Error if the endpoint cannot be opened. `timeout` applies to each reply. Packets that do not
    // carry `token` are ignored.
    PathBench(const BenchEndpoint& endpoint, Duration timeout, std::uint64_t token);

    plan::FabricAddress address() const { return link_.address(); }

    // Times round trips, and then large transfers from the partner. The partner must be calling serve().
    void measure(const plan::FabricAddress& partner, Measurement& measurement);

    // Polls once, and answers the partner's requests.
    void serve();

private:
    using Fetch = prober::TrialLink::Fetch;

    bool run(Fetch& fetch, plan::ProbeOperation operation, Bytes size);
    Outcome time_round_trips(Fetch& fetch, Measurement& measurement);
    Outcome time_transfers(Fetch& fetch, Measurement& measurement);

    Duration timeout_;
    prober::TrialLink link_;
    Instant last_activity_ = Clock::now();
    std::string fault_; // the first error that the link has reported
};

// Sends plain UDP datagrams, to count the losses that a reliable transport would hide.
class LossCounter {
public:
    explicit LossCounter(const BenchEndpoint& endpoint);

    // Empty if the NIC has no IP address.
    const plan::FabricAddress& address() const { return address_; }

    // Returns the number of datagrams that were sent.
    std::uint32_t send_burst(const plan::FabricAddress& to, std::uint64_t token);

    // Returns the number that have arrived so far, including those dropped because the socket's buffer was
    // full.
    std::uint32_t collect(std::uint64_t token);

private:
    os::Descriptor socket_;
    plan::FabricAddress address_;
    std::uint32_t scope_;
    std::uint32_t arrived_ = 0;
};

} // namespace moor::doctor
