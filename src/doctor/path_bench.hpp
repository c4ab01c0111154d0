// Measuring one path, over a link such as a rank has. Every wait has a deadline, and no fault is fatal.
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
    Ports ports = {}; // those that it may listen on

    void fields(auto& visit) { visit.all(provider, nic); }
};

// It serves one partner: a provider that has lost a connection is not fit for the next.
class PathBench final : private link::Listener {
public:
    // Throws an Error if the endpoint cannot be opened. `patience` is for each answer.
    PathBench(const BenchEndpoint& site, Duration patience);

    plan::FabricAddress address() const { return link_->address(); }

    // Only packets with the token count.
    void meet(const plan::FabricAddress& partner, std::uint64_t token);

    // Times round trips, and then large transfers from the partner, who must be serving.
    void measure(Measurement& measurement);

    void serve();

private:
    struct Note;

    void on_packet(link::Packet packet) override;
    void on_bulk_done(void* owner, Bytes size) override;

    bool try_send(const Note& note, std::span<const std::byte> data);
    void step();
    std::optional<Duration> time(const Note& request);
    Outcome time_round_trips(Measurement& measurement);
    Outcome time_transfers(Measurement& measurement);

    BenchEndpoint site_;
    Duration patience_;
    plan::FabricAddress partner_;
    std::uint64_t token_ = 0;
    std::vector<std::byte> outgoing_;
    std::vector<std::byte> incoming_;
    std::unique_ptr<link::ofi::FabricLink> link_; // after the buffers, which must outlive it

    // What the partner has asked for.
    bool owes_echo_ = false;
    std::span<const std::byte> owed_;
    std::optional<link::BulkTag> owed_in_bulk_;

    Bytes awaited_ = 0;
    Instant last_activity_ = Clock::now();
    std::string fault_; // that the link has reported
};

// Datagrams that nothing resends, to count the losses that a reliable transport hides.
class LossCounter {
public:
    explicit LossCounter(const BenchEndpoint& site);

    // Empty if the lane has no IP address.
    const plan::FabricAddress& address() const { return address_; }

    // Gives how many have left.
    std::uint32_t send_burst(const plan::FabricAddress& to, std::uint64_t token);

    // Gives how many have arrived in all, with those that the socket had no room for.
    std::uint32_t collect(std::uint64_t token);

private:
    os::Descriptor socket_;
    plan::FabricAddress address_;
    std::uint32_t scope_;
    std::uint32_t arrived_ = 0;
};

} // namespace moor::doctor
