#include "prober/trial_link.hpp"

#include "plan/providers.hpp"
#include "prober/pattern.hpp"

#include <rdma/fi_errno.h>

#include <algorithm>
#include <cstring>

namespace moor::prober {
namespace {

constexpr auto retry_interval = std::chrono::milliseconds(200);

bool is_echo(plan::ProbeOperation operation)
{
    return operation <= plan::ProbeOperation::full_packet;
}

bool is_read(plan::ProbeOperation operation)
{
    return operation >= plan::ProbeOperation::read_transfer;
}

} // namespace

// A request goes on with the sender's address, since not every provider reports the source. Then comes the
// data.
struct TrialLink::Header {
    Operation operation = {};
    std::uint8_t is_answer = 0;
    std::uint16_t reports_damage = 0;
    std::uint32_t fetch = 0;
    std::uint32_t serial = 0;
    std::uint32_t size = 0;   // the bytes that are wanted, or that the key gives access to
    std::uint32_t offset = 0; // of the data
    std::int16_t ring = -1;   // the number of the requester's ring, which starts at `remote`
    std::uint16_t needs_notice = 0;
    link::RemoteAddress remote = {};
    std::uint64_t token = 0;
    NodeId sender = {};
    std::uint32_t address_size = 0;
};

TrialLink::TrialLink(Setup setup)
    : setup_(std::move(setup)),
      source_(os::Mapping::anonymous(setup_.max_size)),
      link_(setup_.nic.rail(setup_.provider, setup_.port), setup_.peers,
            {[this](PeerId peer) {
                 const plan::FabricAddress& address = peers_[static_cast<std::size_t>(peer)];
                 return setup_.nic.address ? plan::with_ipv6_scope(address, setup_.nic.index) : address;
             },
             [](PeerId) { return "the partner"; }}),
      address_(link_.address()),
      max_transfer_(std::min(setup_.max_size, link_.max_bulk()))
{
}

Bytes TrialLink::max_payload() const
{
    return std::min(link_.max_packet() - Bytes{sizeof(Header)} - std::ssize(address_), setup_.max_size);
}

TrialLink::Operation TrialLink::large_operation() const
{
    const plan::BulkMethod method = plan::provider_of(setup_.provider).bulk;
    return method == plan::BulkMethod::read     ? Operation::read_transfer
           : method == plan::BulkMethod::tagged ? Operation::tagged_transfer
                                                : Operation::packet_burst;
}

PeerId TrialLink::peer_at(const plan::FabricAddress& address)
{
    const std::size_t index = std::ranges::find(peers_, address) - peers_.begin();
    if (index == peers_.size()) {
        peers_.push_back(address);
    }
    return static_cast<PeerId>(index);
}

TrialLink::Fetch& TrialLink::add_peer(const plan::FabricAddress& address, NodeId node)
{
    Fetch& fetch = fetches_.emplace_back();
    fetch.index_ = fetches_.size() - 1;
    fetch.peer_ = peer_at(address);
    fetch.node_ = node;
    fetch.buffer_ = os::Mapping::anonymous(setup_.max_size);
    return fetch;
}

void TrialLink::start(Fetch& fetch, Operation operation, Bytes size)
{
    fetch.state = Fetch::State::pending;
    fetch.operation = operation;
    fetch.size = std::min(size, is_echo(operation)                     ? max_payload()
                                : operation == Operation::packet_burst ? setup_.max_size
                                                                       : max_transfer_);
    fetch.fault.reset();
    std::memset(fetch.buffer_.data(), 0, fetch.size);
    fetch.step_ = Fetch::Step::begin;
    fetch.started_ = Clock::now();
}

bool TrialLink::poll()
{
    try {
        post_all();
        const bool is_active = link_.poll(*this);
        if (is_active) {
            post_all();
        }
        return is_active;
    } catch (const link::ofi::TransferFault& fault) {
        // A low limit on locked memory shows only at the first send.
        if (fault.call != nullptr && fault.code.number == FI_ENOMEM) {
            throw link::ofi::FabricError(fault.what(), fault.call, FI_ENOMEM);
        }
        on_fault(fault);
        return true;
    }
}

void TrialLink::post_all()
{
    const Instant now = Clock::now();
    for (auto& [asker, answer] : answers_) {
        if (answer.is_due && now >= answer.not_before) {
            answer.is_due = !try_answer(asker.first, asker.second, answer);
        }
    }
    for (Fetch& fetch : fetches_) {
        if (fetch.state == Fetch::State::pending && now >= fetch.not_before_) {
            advance(fetch);
        }
    }
}

// The connection may have lost anything that was on its way. A fault that names no peer may be anyone's.
void TrialLink::on_fault(const link::ofi::TransferFault& fault)
{
    const Instant later = Clock::now() + retry_interval;
    for (Fetch& fetch : fetches_) {
        if (fetch.state == Fetch::State::pending && fault.peer.value_or(fetch.peer_) == fetch.peer_) {
            fetch.step_ = Fetch::Step::begin;
            fetch.not_before_ = later;
            if (fault.peer || peers_.size() == 1) {
                fetch.fault = fault;
            }
        }
    }
    for (auto& [asker, answer] : answers_) {
        if (fault.peer.value_or(asker.first) == asker.first) {
            answer.sent = 0;
            answer.is_due = true;
            answer.not_before = later;
        }
    }
}

bool TrialLink::try_send(PeerId to, Header header, std::span<const std::byte> address, Bytes payload)
{
    std::byte* room = link_.reserve();
    if (room == nullptr) {
        return false;
    }
    header.token = setup_.token;
    header.sender = setup_.node;
    header.address_size = address.size();
    std::memcpy(room, &header, sizeof header);
    std::byte* data = std::copy(address.begin(), address.end(), room + sizeof header);
    fill_pattern({data, static_cast<std::size_t>(payload)}, setup_.token, header.offset);
    return link_.send(to, data - room + payload);
}

// A header alone is short enough to be injected.
bool TrialLink::try_write(PeerId to, Header header, const link::ReceiveRing& ring)
{
    header.token = setup_.token;
    header.sender = setup_.node;
    return link_.write_in_place(to, std::as_bytes(std::span(&header, 1)), nullptr, ring, 0) ==
           link::SendStatus::copied;
}

void TrialLink::on_packet(link::Packet packet)
{
    Header header;
    if (packet.size() < sizeof header) {
        return;
    }
    std::memcpy(&header, packet.data(), sizeof header);
    const link::Packet rest = packet.subspan(sizeof header);
    if (header.token != setup_.token || header.operation > Operation::rma_read ||
        header.size > setup_.max_size || header.address_size > rest.size()) {
        return;
    }
    header.is_answer != 0 ? on_answer(header, rest) : on_request(header, rest);
}

void TrialLink::advance(Fetch& fetch)
{
    if (fetch.step_ == Fetch::Step::read) {
        post_read(fetch);
    }
    if (fetch.step_ == Fetch::Step::begin) {
        begin_attempt(fetch);
    }
    if (fetch.step_ != Fetch::Step::request) {
        return;
    }
    Header request = {.operation = fetch.operation,
                      .fetch = fetch.index_,
                      .serial = fetch.serial_,
                      .size = static_cast<std::uint32_t>(fetch.size)};
    if (fetch.ring_) {
        request.ring = static_cast<std::int16_t>(fetch.ring_->number);
        request.needs_notice = fetch.ring_->needs_notice ? 1 : 0;
        request.remote = fetch.ring_->start;
    }
    if (try_send(fetch.peer_, request, address_, is_echo(fetch.operation) ? fetch.size : 0)) {
        fetch.step_ = Fetch::Step::wait;
    }
}

// An earlier attempt may still write to the buffer, but only the same bytes.
void TrialLink::begin_attempt(Fetch& fetch)
{
    fetch.serial_ = next_serial_++;
    fetch.offsets_.clear();
    fetch.missing_ = fetch.size;
    if (fetch.operation == Operation::read_transfer && !fetch.ring_) {
        fetch.ring_ = link_.open_ring();
    }
    if (fetch.operation == Operation::tagged_transfer &&
        !link_.receive_bulk(fetch.peer_, link::BulkTag(setup_.token + fetch.serial_),
                            {fetch.buffer_.data(), static_cast<std::size_t>(fetch.size)}, &fetch)) {
        fetch.operation = Operation::packet_burst;
    }
    fetch.step_ = Fetch::Step::request;
}

void TrialLink::post_read(Fetch& fetch)
{
    const std::span into(fetch.buffer_.data(), fetch.size);
    if (fetch.operation == Operation::rma_read) {
        if (link_.post_rma(fetch.peer_, {link::RmaOp::Direction::read, into, fetch.remote_}, &fetch)) {
            fetch.step_ = Fetch::Step::wait;
        }
        return;
    }
    const link::PostResult result = link_.read_bulk(fetch.peer_, fetch.remote_, into, std::nullopt, &fetch);
    if (result == link::PostResult::posted) {
        fetch.step_ = Fetch::Step::wait;
    } else if (result == link::PostResult::refused) {
        fetch.operation = Operation::tagged_transfer;
        fetch.step_ = Fetch::Step::begin;
    }
}

void TrialLink::on_answer(const Header& header, link::Packet payload)
{
    if (header.fetch >= fetches_.size()) {
        return;
    }
    Fetch& fetch = fetches_[header.fetch];
    if (fetch.state != Fetch::State::pending || header.serial != fetch.serial_ ||
        !fetch.offsets_.insert(header.offset).second) {
        return;
    }
    if (header.sender != fetch.node_) {
        fetch.state = Fetch::State::wrong_peer;
    } else if (header.reports_damage != 0 || header.offset + std::ssize(payload) > fetch.size) {
        fetch.state = Fetch::State::damaged;
    } else if (!is_read(fetch.operation)) {
        std::copy(payload.begin(), payload.end(), fetch.buffer_.data() + header.offset);
        if ((fetch.missing_ -= std::ssize(payload)) <= 0) {
            finish(fetch);
        }
    } else if (header.size > 0) {
        fetch.size = std::min<Bytes>(fetch.size, header.size);
        fetch.remote_ = header.remote;
        fetch.step_ = Fetch::Step::read;
    } else { // the peer could not register its memory
        fetch.operation =
            fetch.operation == Operation::rma_read ? Operation::packet_burst : Operation::tagged_transfer;
        fetch.step_ = Fetch::Step::begin;
    }
}

void TrialLink::on_bulk_done(void* owner, Bytes size)
{
    auto* fetch = static_cast<Fetch*>(owner);
    if (owner != this && fetch->state == Fetch::State::pending && size == fetch->size) {
        finish(*fetch);
    }
}

void TrialLink::finish(Fetch& fetch) const
{
    fetch.time = Clock::now() - fetch.started_;
    fetch.state = find_mismatch({fetch.buffer_.data(), static_cast<std::size_t>(fetch.size)}, setup_.token)
                      ? Fetch::State::damaged
                      : Fetch::State::passed;
}

void TrialLink::on_request(const Header& header, link::Packet rest)
{
    if (header.address_size == 0) {
        return;
    }
    const PeerId peer = peer_at({rest.begin(), rest.begin() + header.address_size});
    Answer& answer = answers_[{peer, header.fetch}];
    if (header.serial > answer.serial) {
        answer = {header.operation, header.serial, header.size,
                  find_mismatch(rest.subspan(header.address_size), setup_.token).has_value()};
        if (header.ring >= 0 && link_.has_rings()) {
            answer.ring = {header.remote, static_cast<std::uint16_t>(header.ring), header.needs_notice != 0};
        }
    }
}

// Returns whether all of the answer has been posted.
bool TrialLink::try_answer(PeerId to, std::uint32_t fetch, Answer& answer)
{
    Header header = {answer.operation, 1, answer.was_damaged, fetch, answer.serial};
    if (answer.operation == Operation::tagged_transfer) {
        link_.send_bulk(to, link::BulkTag(setup_.token + answer.serial), source(answer.size), this);
        return true;
    }
    if (answer.operation == Operation::read_transfer) {
        exposure_ = exposure_ ? exposure_ : link_.expose(source(max_transfer_), std::nullopt);
        header.remote = exposure_ ? exposure_->start : link::RemoteAddress{};
        header.size = exposure_ ? max_transfer_ : 0;
        return answer.ring ? try_write(to, header, *answer.ring) : try_send(to, header, {}, 0);
    }
    if (answer.operation == Operation::rma_read) {
        const std::span<std::byte> window = source(std::min(window_size, setup_.max_size));
        const std::optional<link::RemoteAddress> remote = link_.export_memory(this, window);
        header.remote = remote.value_or(link::RemoteAddress{});
        header.size = remote ? window.size() : 0;
        return try_send(to, header, {}, 0);
    }
    while (answer.sent < answer.size) {
        const Bytes part = std::min(answer.size - answer.sent, max_payload());
        header.offset = answer.sent;
        if (!try_send(to, header, {}, part)) {
            return false;
        }
        answer.sent += part;
    }
    return true;
}

std::span<std::byte> TrialLink::source(Bytes size)
{
    const std::span memory(source_.data(), size);
    if (filled_ < size) {
        fill_pattern(memory.subspan(filled_), setup_.token, filled_);
        filled_ = size;
    }
    return memory;
}

} // namespace moor::prober
