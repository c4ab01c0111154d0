#include "doctor/path_bench.hpp"

#include "os/port_lock.hpp"

#include <linux/sock_diag.h>
#include <sys/socket.h>

#include <cstring>
#include <thread>

namespace moor::doctor {
namespace {

using namespace std::chrono_literals;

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

// A longer gap between two polls means that this process was stopped or starved. The excess does not count
// towards the timeout.
constexpr Duration max_poll_gap = 50ms;

constexpr std::size_t datagram_size = 512;
constexpr int burst_size = 48;
constexpr PeerId the_partner = {};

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

struct PathBench::Header {
    enum class Kind : std::uint64_t { ping, echo, request_packets, request_bulk, data };

    Kind kind;
    Bytes size = 0; // in a request, the bytes wanted; in data, the offset of the payload
    std::uint64_t token = 0;
};

PathBench::PathBench(const BenchEndpoint& endpoint, Duration timeout)
    : endpoint_(endpoint), timeout_(timeout), outgoing_(max_transfer), incoming_(max_transfer)
{
    for (Bytes position = 0; position < max_transfer; position += sizeof position) {
        const std::uint64_t word = (position + 1) * 0x9e3779b97f4a7c15;
        std::memcpy(&outgoing_[position], &word, sizeof word);
    }
    const link::ofi::AddressBook book = {[this](PeerId) { return partner_; },
                                         [](PeerId) { return "the partner"; }};
    link_ = std::make_unique<link::ofi::FabricLink>(endpoint.nic.rail(endpoint.provider, free_port(endpoint)),
                                                    1, book);
}

void PathBench::set_partner(const plan::FabricAddress& partner, std::uint64_t token)
{
    partner_ = endpoint_.nic.address ? plan::with_ipv6_scope(partner, endpoint_.nic.index) : partner;
    token_ = token;
}

void PathBench::measure(Measurement& measurement)
{
    measurement.outcome = time_round_trips(measurement);
    if (measurement.outcome == Outcome::measured) {
        measurement.outcome = time_transfers(measurement);
    }
    if (!fault_.empty()) {
        measurement.outcome = Outcome::failed;
        measurement.detail = fault_;
    }
}

void PathBench::serve()
{
    progress();
    if (Clock::now() - last_activity_ > idle_time_before_sleep) {
        std::this_thread::sleep_for(sleep_time);
    } else {
        std::this_thread::yield();
    }
}

Outcome PathBench::time_round_trips(Measurement& measurement)
{
    if (!time_request({Header::Kind::ping, 1})) { // the first ping sets up the connection, and is not counted
        return Outcome::silent;
    }
    Duration best = Duration::max();
    const Instant end = Clock::now() + time_for_round_trips;
    for (int count = 0; count < 4 || (count < max_round_trips && Clock::now() < end); count++) {
        const auto taken = time_request({Header::Kind::ping, 1});
        if (!taken) {
            return Outcome::silent;
        }
        best = std::min(best, *taken);
    }
    measurement.latency = std::chrono::nanoseconds(best).count() / 2;
    return Outcome::measured;
}

Outcome PathBench::time_transfers(Measurement& measurement)
{
    const Instant end = Clock::now() + time_for_transfers;
    Bytes size = min_transfer;
    for (int count = 0; count < 2 || (count < max_transfers && Clock::now() < end); count++) {
        std::memset(incoming_.data(), 0, size);
        const auto taken = time_request({Header::Kind::request_bulk, size});
        if (!taken) {
            return count == 0 ? Outcome::large_lost : Outcome::measured;
        }
        if (std::memcmp(incoming_.data(), outgoing_.data(), size) != 0) {
            return Outcome::damaged;
        }
        const double rate = static_cast<double>(size) / seconds(*taken);
        measurement.bandwidth = std::max(measurement.bandwidth, static_cast<std::uint64_t>(rate));
        size = *taken < time_for_transfers / 4 ? std::min(4 * size, max_transfer) : size;
    }
    return Outcome::measured;
}

// Sends the request, and returns the time until the whole reply has arrived. None after a timeout or an
// error.
std::optional<Duration> PathBench::time_request(const Header& request)
{
    Header header = request;
    bytes_awaited_ = header.size;
    try {
        if (header.kind == Header::Kind::request_bulk &&
            (header.size > link_->max_bulk() ||
             !link_->receive_bulk(the_partner, link::BulkTag(token_), std::span(incoming_).first(header.size),
                                  &incoming_))) {
            header.kind = Header::Kind::request_packets;
        }
        const Instant start = last_activity_ = Clock::now();
        Instant last = start;
        bool is_sent = false;
        for (Duration waited = {}; fault_.empty() && waited < timeout_;) {
            is_sent = is_sent || try_send(header, {});
            serve();
            const Instant now = Clock::now();
            if (bytes_awaited_ <= 0) {
                return now - start;
            }
            waited += std::min(now - std::exchange(last, now), max_poll_gap);
        }
    } catch (const Error& error) {
        fault_ = error.what();
    }
    return std::nullopt;
}

bool PathBench::try_send(const Header& header, std::span<const std::byte> data)
{
    std::byte* room = link_->reserve();
    if (room == nullptr) {
        return false;
    }
    const Header with_token = {header.kind, header.size, token_};
    std::memcpy(room, &with_token, sizeof with_token);
    std::ranges::copy(data, room + sizeof with_token);
    return link_->send(the_partner, Bytes{sizeof with_token} + std::ssize(data));
}

void PathBench::progress()
{
    try {
        if (fault_.empty() && link_->poll(*this)) {
            last_activity_ = Clock::now();
        }
        echo_pending_ = echo_pending_ && !try_send({Header::Kind::echo}, {});
        if (unsent_bulk_tag_) {
            link_->send_bulk(the_partner, *unsent_bulk_tag_, unsent_, &outgoing_);
            unsent_bulk_tag_.reset();
            unsent_ = {};
        }
        while (!unsent_bulk_tag_ && !unsent_.empty()) {
            const auto part =
                unsent_.first(std::min<std::size_t>(unsent_.size(), link_->max_packet() - sizeof(Header)));
            if (!try_send({Header::Kind::data, part.data() - outgoing_.data()}, part)) {
                break;
            }
            unsent_ = unsent_.subspan(part.size());
        }
    } catch (const Error& error) {
        fault_ = fault_.empty() ? error.what() : fault_;
    }
}

void PathBench::on_packet(link::Packet packet)
{
    Header header = {};
    std::memcpy(&header, packet.data(), std::min(sizeof header, packet.size()));
    if (packet.size() < sizeof header || header.token != token_ || header.size < 0 ||
        header.size > max_transfer - std::ssize(packet) + Bytes{sizeof header}) {
        return;
    }
    if (header.kind == Header::Kind::ping) {
        echo_pending_ = true;
    } else if (header.kind == Header::Kind::echo) {
        bytes_awaited_ = 0;
    } else if (header.kind == Header::Kind::data) {
        std::ranges::copy(packet.subspan(sizeof header), incoming_.begin() + header.size);
        bytes_awaited_ -= std::ssize(packet.subspan(sizeof header));
    } else {
        unsent_ = std::span(outgoing_).first(header.size);
        unsent_bulk_tag_ =
            header.kind == Header::Kind::request_bulk ? std::optional(link::BulkTag(token_)) : std::nullopt;
    }
}

void PathBench::on_bulk_done(void* owner, Bytes size)
{
    bytes_awaited_ -= owner == &incoming_ ? size : 0;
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
