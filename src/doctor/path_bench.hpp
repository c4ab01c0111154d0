// Measures the latency, bandwidth and packet loss of one path, over the same kind of link that a rank uses.
// Every wait has a deadline, and no fault is fatal.
#pragma once

#include "doctor/report.hpp"
#include "link/ofi/fabric_link.hpp"
#include "plan/plan.hpp"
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
class PathBench final : private link::Listener {
public:
    // Throws an Error if the endpoint cannot be opened. `timeout` applies to each reply.
    PathBench(const BenchEndpoint& endpoint, Duration timeout);

    plan::FabricAddress address() const { return link_->address(); }

    // Packets that do not carry `token` are ignored.
    void set_partner(const plan::FabricAddress& partner, std::uint64_t token);

    // Times round trips, and then large transfers from the partner. The partner must be calling serve().
    void measure(Measurement& measurement);

    // Polls once, and answers the partner's requests.
    void serve();

private:
    struct Header;

    void on_packet(link::Packet packet) override;
    void on_bulk_done(void* owner, Bytes size) override;

    bool try_send(const Header& header, std::span<const std::byte> data);
    void progress();
    std::optional<Duration> time_request(const Header& request);
    Outcome time_round_trips(Measurement& measurement);
    Outcome time_transfers(Measurement& measurement);

    BenchEndpoint endpoint_;
    Duration timeout_;
    plan::FabricAddress partner_;
    std::uint64_t token_ = 0;
    std::vector<std::byte> outgoing_;
    std::vector<std::byte> incoming_;
    std::unique_ptr<link::ofi::FabricLink> link_; // declared after the buffers, which must outlive it

    // Replies that the partner has requested, and that have not been sent yet.
    bool echo_pending_ = false;
    std::span<const std::byte> unsent_;
    std::optional<link::BulkTag> unsent_bulk_tag_;

    Bytes bytes_awaited_ = 0;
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
