#include "doctor/path_bench.hpp"

#include "os/port_lock.hpp"

#include <linux/sock_diag.h>
#include <sys/socket.h>

#include <cstring>
#include <thread>

namespace moor::doctor {
namespace {

using namespace std::chrono_literals;

constexpr int most_round_trips = 200;
constexpr Duration time_for_round_trips = 30ms;

// The least is beyond any MTU and most bursts that a rate limit allows. The most fills a 400 Gb/s link.
constexpr Bytes least_transfer = 256 * KiB;
constexpr Bytes most_transfer = 4 * MiB;
constexpr int most_transfers = 10;
constexpr Duration time_for_transfers = 100ms;

constexpr Duration time_before_napping = 2ms;
constexpr Duration nap = 200us;

// Any longer gap between two polls is time that this process was stopped or starved.
constexpr Duration longest_gap = 50ms;

constexpr std::size_t datagram_size = 512;
constexpr int burst_size = 48;
constexpr PeerId the_partner = {};

// A port of the site's that nobody listens on at the lane's address. 0 leaves it to the kernel.
std::uint16_t free_port(const BenchEndpoint& site)
{
    for (int index = 0; const std::uint16_t port = port_at(site.ports, index); index++) {
        if (site.nic.address && os::is_port_free(port, {&site.nic.address, 1})) {
            return port;
        }
    }
    return 0;
}

} // namespace

struct PathBench::Note {
    enum class Kind : std::uint64_t { ping, echo, ask_for_packets, ask_for_bulk, data };

    Kind kind;
    Bytes size = 0; // that is asked for; for data, where it belongs
    std::uint64_t token = 0;
};

PathBench::PathBench(const BenchEndpoint& site, Duration patience)
    : site_(site), patience_(patience), outgoing_(most_transfer), incoming_(most_transfer)
{
    for (Bytes position = 0; position < most_transfer; position += sizeof position) {
        const std::uint64_t word = (position + 1) * 0x9e3779b97f4a7c15;
        std::memcpy(&outgoing_[position], &word, sizeof word);
    }
    const link::ofi::AddressBook book = {[this](PeerId) { return partner_; },
                                         [](PeerId) { return "the partner"; }};
    link_ = std::make_unique<link::ofi::FabricLink>(site.nic.rail(site.provider, free_port(site)), 1, book);
}

void PathBench::meet(const plan::FabricAddress& partner, std::uint64_t token)
{
    partner_ = site_.nic.address ? plan::with_ipv6_scope(partner, site_.nic.index) : partner;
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
    step();
    if (Clock::now() - last_activity_ > time_before_napping) {
        std::this_thread::sleep_for(nap);
    } else {
        std::this_thread::yield();
    }
}

Outcome PathBench::time_round_trips(Measurement& measurement)
{
    if (!time({Note::Kind::ping, 1})) { // which makes the connection
        return Outcome::silent;
    }
    Duration best = Duration::max();
    const Instant end = Clock::now() + time_for_round_trips;
    for (int count = 0; count < 4 || (count < most_round_trips && Clock::now() < end); count++) {
        const auto taken = time({Note::Kind::ping, 1});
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
    Bytes size = least_transfer;
    for (int count = 0; count < 2 || (count < most_transfers && Clock::now() < end); count++) {
        std::memset(incoming_.data(), 0, size);
        const auto taken = time({Note::Kind::ask_for_bulk, size});
        if (!taken) {
            return count == 0 ? Outcome::large_lost : Outcome::measured;
        }
        if (std::memcmp(incoming_.data(), outgoing_.data(), size) != 0) {
            return Outcome::damaged;
        }
        const double rate = static_cast<double>(size) / seconds(*taken);
        measurement.bandwidth = std::max(measurement.bandwidth, static_cast<std::uint64_t>(rate));
        size = *taken < time_for_transfers / 4 ? std::min(4 * size, most_transfer) : size;
    }
    return Outcome::measured;
}

// How long it takes for what is asked for to arrive. None if it does not.
std::optional<Duration> PathBench::time(const Note& request)
{
    Note note = request;
    awaited_ = note.size;
    try {
        if (note.kind == Note::Kind::ask_for_bulk &&
            (note.size > link_->max_bulk() ||
             !link_->receive_bulk(the_partner, link::BulkTag(token_), std::span(incoming_).first(note.size),
                                  &incoming_))) {
            note.kind = Note::Kind::ask_for_packets;
        }
        const Instant start = last_activity_ = Clock::now();
        Instant last = start;
        bool is_sent = false;
        for (Duration waited = {}; fault_.empty() && waited < patience_;) {
            is_sent = is_sent || try_send(note, {});
            serve();
            const Instant now = Clock::now();
            if (awaited_ <= 0) {
                return now - start;
            }
            waited += std::min(now - std::exchange(last, now), longest_gap);
        }
    } catch (const Error& error) {
        fault_ = error.what();
    }
    return std::nullopt;
}

bool PathBench::try_send(const Note& note, std::span<const std::byte> data)
{
    std::byte* room = link_->reserve();
    if (room == nullptr) {
        return false;
    }
    const Note signed_note = {note.kind, note.size, token_};
    std::memcpy(room, &signed_note, sizeof signed_note);
    std::ranges::copy(data, room + sizeof signed_note);
    return link_->send(the_partner, Bytes{sizeof signed_note} + std::ssize(data));
}

void PathBench::step()
{
    try {
        if (fault_.empty() && link_->poll(*this)) {
            last_activity_ = Clock::now();
        }
        owes_echo_ = owes_echo_ && !try_send({Note::Kind::echo}, {});
        if (owed_in_bulk_ && link_->send_bulk(the_partner, *owed_in_bulk_, owed_, &outgoing_)) {
            owed_in_bulk_.reset();
            owed_ = {};
        }
        while (!owed_in_bulk_ && !owed_.empty()) {
            const auto part =
                owed_.first(std::min<std::size_t>(owed_.size(), link_->max_packet() - sizeof(Note)));
            if (!try_send({Note::Kind::data, part.data() - outgoing_.data()}, part)) {
                break;
            }
            owed_ = owed_.subspan(part.size());
        }
    } catch (const Error& error) {
        fault_ = fault_.empty() ? error.what() : fault_;
    }
}

void PathBench::on_packet(link::Packet packet)
{
    Note note = {};
    std::memcpy(&note, packet.data(), std::min(sizeof note, packet.size()));
    if (packet.size() < sizeof note || note.token != token_ || note.size < 0 ||
        note.size > most_transfer - std::ssize(packet) + Bytes{sizeof note}) {
        return;
    }
    if (note.kind == Note::Kind::ping) {
        owes_echo_ = true;
    } else if (note.kind == Note::Kind::echo) {
        awaited_ = 0;
    } else if (note.kind == Note::Kind::data) {
        std::ranges::copy(packet.subspan(sizeof note), incoming_.begin() + note.size);
        awaited_ -= std::ssize(packet.subspan(sizeof note));
    } else {
        owed_ = std::span(outgoing_).first(note.size);
        owed_in_bulk_ =
            note.kind == Note::Kind::ask_for_bulk ? std::optional(link::BulkTag(token_)) : std::nullopt;
    }
}

void PathBench::on_bulk_done(void* owner, Bytes size)
{
    awaited_ -= owner == &incoming_ ? size : 0;
}

LossCounter::LossCounter(const BenchEndpoint& site) : scope_(site.nic.index)
{
    if (!site.nic.address) {
        return;
    }
    plan::FabricAddress own = site.nic.address.socket(free_port(site), scope_);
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
