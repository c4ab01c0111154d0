#include "prober/echo.hpp"

#include <rdma/fi_errno.h>

#include <cstring>

namespace moor::prober {
namespace {

// Larger than the largest MTU (IPoIB's 65520), and than the providers' eager limits.
constexpr std::size_t max_ping_size = 65 * KiB;

constexpr int receive_buffers = 4;
constexpr auto retry_interval = std::chrono::milliseconds(200);

std::byte pattern_at(std::size_t position)
{
    return static_cast<std::byte>(position % 251);
}

} // namespace

struct EchoEndpoint::Header {
    std::uint64_t token;
    std::int32_t round_id;
    NodeId sender;
    std::uint32_t ping;
    std::uint16_t is_reply;
    std::uint16_t address_size;
    std::byte address[4 * FI_NAME_MAX]; // the sender's, since not every provider reports the source
};

EchoEndpoint::EchoEndpoint(const plan::Rail& rail, std::uint32_t scope, std::size_t peers, ProbeId probe_id,
                           int round_id)
    : endpoint_(rail, peers),
      address_(endpoint_.address()),
      scope_(scope),
      probe_id_(probe_id),
      round_id_(round_id),
      large_size_(std::min(max_ping_size, endpoint_.domain().max_message()))
{
    for (int count = 0; count < receive_buffers; count++) {
        take_operation().role = Operation::Role::receive;
    }
}

void EchoEndpoint::add_ping(const rpc::ProbeTarget& target)
{
    pings_.push_back({target});
    send_ping(pings_.size() - 1);
}

EchoEndpoint::Operation& EchoEndpoint::take_operation()
{
    for (Operation& operation : operations_) {
        if (operation.role == Operation::Role::idle) {
            return operation;
        }
    }
    Operation& operation = operations_.emplace_back();
    operation.buffer.resize(large_size_);
    for (std::size_t position = 0; position < large_size_; position++) {
        operation.buffer[position] = pattern_at(position);
    }
    operation.registration = endpoint_.register_memory(operation.buffer);
    return operation;
}

void EchoEndpoint::send_ping(std::uint32_t number)
{
    Ping& ping = pings_[number];
    Header header = {probe_id_.token,
                     round_id_,
                     probe_id_.node,
                     number,
                     0,
                     static_cast<std::uint16_t>(address_.size()),
                     {}};
    std::copy(address_.begin(), address_.end(), header.address);
    send(header, ping.stage == Ping::Stage::small ? sizeof header : large_size_, ping.target.address, &ping);
}

void EchoEndpoint::send(const Header& header, std::size_t size, const plan::FabricAddress& to, Ping* ping)
{
    auto peer = peers_.find(to);
    if (peer == peers_.end()) {
        const bool is_socket = endpoint_.info().addr_format == FI_SOCKADDR_IN6;
        peer = peers_.emplace(to, endpoint_.insert(is_socket ? plan::with_ipv6_scope(to, scope_) : to)).first;
    }
    Operation& operation = take_operation();
    std::memcpy(operation.buffer.data(), &header, sizeof header);
    operation.role = Operation::Role::send;
    operation.not_before = {};
    operation.peer = peer->second;
    operation.size = size;
    operation.ping = ping;
}

bool EchoEndpoint::poll()
{
    for (Operation& operation : operations_) {
        if (operation.role != Operation::Role::idle && !operation.is_posted &&
            Clock::now() >= operation.not_before) {
            post(operation);
        }
    }

    fi_cq_msg_entry entry = {};
    const ssize_t result = fi_cq_read(endpoint_.queue(), &entry, 1);
    if (result == -FI_EAGAIN) {
        return false;
    }
    if (result == -FI_EAVAIL) {
        fi_cq_err_entry error = {};
        if (fi_cq_readerr(endpoint_.queue(), &error, 0) > 0 && error.op_context != nullptr) {
            retry(*static_cast<Operation*>(error.op_context), error.err);
        }
        return true;
    }
    endpoint_.check(result, "fi_cq_read");
    if (result > 0) {
        Operation& operation = *static_cast<Operation*>(entry.op_context);
        operation.is_posted = false;
        if (operation.role == Operation::Role::receive) {
            receive(std::span(operation.buffer).first(entry.len));
        } else {
            operation.role = Operation::Role::idle;
        }
    }
    return result > 0;
}

void EchoEndpoint::post(Operation& operation)
{
    const bool sends = operation.role == Operation::Role::send;
    std::byte* buffer = operation.buffer.data();
    void* descriptor = operation.registration.descriptor;
    const ssize_t result =
        sends ? fi_send(endpoint_.get(), buffer, operation.size, descriptor, operation.peer, &operation)
              : fi_recv(endpoint_.get(), buffer, large_size_, descriptor, FI_ADDR_UNSPEC, &operation);
    operation.is_posted = result == 0;
    if (result == 0 || result == -FI_EAGAIN) {
        return;
    }
    if (!sends || result == -FI_ENOMEM) { // a low limit on locked memory shows only at the first send
        endpoint_.check(result, sends ? "fi_send" : "fi_recv");
    }
    retry(operation, static_cast<int>(-result));
}

void EchoEndpoint::retry(Operation& operation, int error)
{
    operation.is_posted = false;
    if (operation.role == Operation::Role::send) {
        operation.not_before = Clock::now() + retry_interval;
        if (operation.ping != nullptr) {
            operation.ping->error = error;
        }
    }
}

// A message without the job's token, or from another round, gets no reply.
void EchoEndpoint::receive(std::span<const std::byte> message)
{
    Header header = {};
    if (message.size() < sizeof header) {
        return;
    }
    std::memcpy(&header, message.data(), sizeof header);
    if (header.token != probe_id_.token || header.round_id != round_id_ ||
        header.address_size > sizeof header.address) {
        return;
    }
    for (std::size_t position = sizeof header; position < message.size(); position++) {
        if (message[position] != pattern_at(position)) {
            return; // a corrupted message counts as lost
        }
    }
    if (header.is_reply != 0) {
        on_reply(header, message.size());
        return;
    }
    const plan::FabricAddress requester(header.address, header.address + header.address_size);
    header.sender = probe_id_.node;
    header.is_reply = 1;
    send(header, message.size(), requester, nullptr);
}

void EchoEndpoint::on_reply(const Header& header, std::size_t size)
{
    if (header.ping >= pings_.size()) {
        return;
    }
    Ping& ping = pings_[header.ping];
    if (header.sender != ping.target.path.to) {
        ping.reached_wrong_peer = true;
    } else if (ping.stage == Ping::Stage::small) {
        ping.stage = Ping::Stage::large;
        ping.error = 0;
        send_ping(header.ping);
    } else if (size == large_size_) {
        ping.stage = Ping::Stage::answered;
    }
}

} // namespace moor::prober
