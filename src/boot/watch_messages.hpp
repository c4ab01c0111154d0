// What agents and the hub say to one another about the networks of a running job.
#pragma once

#include "boot/messages.hpp"
#include "plan/counters.hpp"
#include "plan/fault_table.hpp"

namespace moor::boot {

constexpr Duration beat_interval = std::chrono::milliseconds(500);
constexpr int beats_until_silent = 5;

// Someone to send heartbeats to.
struct Partner {
    plan::Path path;
    plan::IpAddress address;
    std::uint16_t port = 0;

    void fields(auto& visit) { visit.all(path, address, port); }
};

// Adds a rail to those that an agent watches, or gives it other partners.
struct Watch {
    static constexpr Kind kind = Kind::watch;
    std::uint8_t rail = 0;
    std::vector<plan::Lane> lanes;
    std::vector<Partner> partners;

    void fields(auto& visit) { visit.all(rail, lanes, partners); }
};

enum class Rhythm : std::uint8_t {
    blind, // never answered, which tells nothing: a firewall may pass only what the provider needs
    steady,
    silent,
    excused, // only in the hub: silent, though a probe has passed since, and so as good as blind
};

struct Beat {
    std::uint8_t rail = 0;
    plan::Path path;
    Rhythm rhythm = Rhythm::blind;

    void fields(auto& visit) { visit.all(rail, path, rhythm); }
};

struct LaneFault {
    std::uint8_t rail = 0;
    std::uint8_t lane = 0;
    plan::Finding finding; // what is seen follows the port's name: "has no carrier"

    void fields(auto& visit) { visit.all(rail, lane, finding); }
};

// How an interface has fared since the run began. The figures are the whole node's, not the job's alone.
struct PortReport {
    static constexpr const char* up = "is up";

    std::string interface; // Interface::title
    std::string device;    // "mlx5_0:1"
    std::string state;     // `up`, or its fault
    std::uint64_t bytes_sent = 0;
    std::uint64_t bytes_received = 0;
    std::vector<plan::Counter> risen = {};
    std::vector<plan::FaultCode> events = {};

    void fields(auto& visit)
    {
        visit.all(interface, device, state, bytes_sent, bytes_received, risen, events);
    }
};

// All that an agent knows of its networks. It is sent when that changes, and in answer to a roll call.
struct Pulse {
    static constexpr Kind kind = Kind::pulse;
    std::vector<Beat> beats = {};
    std::vector<LaneFault> faults = {};
    std::vector<PortReport> ports = {}; // only in an answer
    bool is_answer = false;

    void fields(auto& visit) { visit.all(beats, faults, ports, is_answer); }
};

// A rank's link has failed for good.
struct LinkFault {
    static constexpr Kind kind = Kind::link_fault;
    Rank rank = 0;
    std::optional<Rank> peer;
    std::string text;
    std::uint8_t rail = 0;

    void fields(auto& visit) { visit.all(rank, peer, text, rail); }
};

// The network has failed, and all ranks have asked for errors to be returned.
struct Severed {
    static constexpr Kind kind = Kind::severed;
    std::string reason;

    void fields(auto& visit) { visit.all(reason); }
};

} // namespace moor::boot
