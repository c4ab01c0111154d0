#include "doctor/path_bench.hpp"

#include "os/port_lock.hpp"
#include "util/poll_gap.hpp"

#include <linux/sock_diag.h>
#include <sys/socket.h>

#include <thread>

namespace moor::doctor {
namespace {

using namespace std::chrono_literals;

constexpr Bytes ping_size = 8;
constexpr int max_round_trips = 200;
constexpr Duration time_for_round_trips = 30ms;

// The smallest transfer exceeds any MTU, and the burst that most rate limits allow.
// The largest fills a 400 Gb/s link.
constexpr Bytes min_transfer = 256 * KiB;
constexpr Bytes max_transfer = 4 * MiB;
constexpr int max_transfers = 10;
constexpr Duration time_for_transfers = 100ms;

constexpr Duration idle_time_before_sleep = 2ms;
constexpr Duration sleep_time = 200us;

constexpr std::size_t datagram_size = 512;
constexpr int burst_size = 48;

// One of the endpoint's ports that is free on the NIC's address, or 0 to let the kernel choose.
std::uint16_t free_port(const BenchEndpoint& endpoint)
{
    for (int index = 0; const std::uint16_t port = port_at(endpoint.ports, index); index++) {
        if (endpoint.nic.address && os::is_port_free(port, {&endpoint.nic.address, 1})) {
            return port;
        }
    }
    return 0;
}

} // namespace

PathBench::PathBench(const BenchEndpoint& endpoint, Duration timeout, std::uint64_t token)
    : timeout_(timeout), link_({endpoint.provider, endpoint.nic, free_port(endpoint), 1, max_transfer, token})
{
}

void PathBench::measure(const plan::FabricAddress& partner, Measurement& measurement)
{
    Fetch& fetch = link_.add_peer(partner, {});
    measurement.outcome = time_round_trips(fetch, measurement);
    if (measurement.outcome == Outcome::measured) {
        measurement.outcome = time_transfers(fetch, measurement);
    }
    if (fetch.state == Fetch::State::damaged) {
        measurement.outcome = Outcome::damaged;
    } else if (!fault_.empty()) {
        measurement.outcome = Outcome::failed;
        measurement.detail = fault_;
    }
}

void PathBench::serve()
{
    try {
        if (fault_.empty() && link_.poll()) {
            last_activity_ = Clock::now();
        }
    } catch (const Error& error) {
        fault_ = error.what();
    }
    if (Clock::now() - last_activity_ > idle_time_before_sleep) {
        std::this_thread::sleep_for(sleep_time);
    } else {
        std::this_thread::yield();
    }
}

Outcome PathBench::time_round_trips(Fetch& fetch, Measurement& measurement)
{
    const auto ping = [&] { return run(fetch, plan::ProbeOperation::small_packet, ping_size); };
    if (!ping()) { // the first ping sets up the connection, and is not counted
        return Outcome::silent;
    }
    Duration best = Duration::max();
    const Instant end = Clock::now() + time_for_round_trips;
    for (int count = 0; count < 4 || (count < max_round_trips && Clock::now() < end); count++) {
        if (!ping()) {
            return Outcome::silent;
        }
        best = std::min(best, fetch.time);
    }
    measurement.latency = std::chrono::nanoseconds(best).count() / 2;
    return Outcome::measured;
}

Outcome PathBench::time_transfers(Fetch& fetch, Measurement& measurement)
{
    const Instant end = Clock::now() + time_for_transfers;
    Bytes size = min_transfer;
    for (int count = 0; count < 2 || (count < max_transfers && Clock::now() < end); count++) {
        if (!run(fetch, link_.large_operation(), size)) {
            return count == 0 ? Outcome::large_lost : Outcome::measured;
        }
        const double rate = static_cast<double>(fetch.size) / seconds(fetch.time);
        measurement.bandwidth = std::max(measurement.bandwidth, static_cast<std::uint64_t>(rate));
        size = fetch.time < time_for_transfers / 4 ? std::min(4 * size, max_transfer) : size;
    }
    return Outcome::measured;
}

// Returns whether the right data has arrived in time.
bool PathBench::run(Fetch& fetch, plan::ProbeOperation operation, Bytes size)
{
    link_.start(fetch, operation, size);
    Instant last = last_activity_ = Clock::now();
    for (Duration waited = {}; fetch.state == Fetch::State::pending && fault_.empty() && waited < timeout_;) {
        serve();
        const Instant now = Clock::now();
        waited += count_poll_gap(last, now);
        if (fetch.fault) {
            fault_ = fetch.fault->what();
        }
    }
    return fetch.state == Fetch::State::passed;
}

LossCounter::LossCounter(const BenchEndpoint& endpoint) : scope_(endpoint.nic.index)
{
    if (!endpoint.nic.address) {
        return;
    }
    plan::FabricAddress own = endpoint.nic.address.socket(free_port(endpoint), scope_);
    auto* name = reinterpret_cast<sockaddr*>(own.data());
    socklen_t size = own.size();
    socket_ = os::Descriptor(socket(name->sa_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (bind(socket_.get(), name, size) == 0 && getsockname(socket_.get(), name, &size) == 0) {
        address_ = std::move(own);
    }
}

std::uint32_t LossCounter::send_burst(const plan::FabricAddress& to, std::uint64_t token)
{
    const plan::FabricAddress target = plan::with_ipv6_scope(to, scope_);
    const std::array<std::uint64_t, datagram_size / sizeof token> datagram = {token};
    const auto* name = reinterpret_cast<const sockaddr*>(target.data());
    std::uint32_t sent = 0;
    for (int count = 0; count < burst_size; count++) {
        sent += sendto(socket_.get(), datagram.data(), datagram_size, 0, name, target.size()) > 0 ? 1 : 0;
    }
    return sent;
}

std::uint32_t LossCounter::collect(std::uint64_t token)
{
    std::uint64_t first_word = 0;
    while (recv(socket_.get(), &first_word, sizeof first_word, 0) >= 0) {
        arrived_ += first_word == token ? 1 : 0;
    }
    std::uint32_t memory[SK_MEMINFO_VARS] = {};
    socklen_t size = sizeof memory;
    getsockopt(socket_.get(), SOL_SOCKET, SO_MEMINFO, memory, &size);
    return arrived_ + memory[SK_MEMINFO_DROPS];
}

} // namespace moor::doctor
