#include "prober/echo.hpp"

#include <rdma/fi_errno.h>

#include <cstring>

namespace moor::prober {
namespace {

// Beyond the largest MTU there is, IPoIB's 65520, and beyond the providers' eager limits.
constexpr std::size_t full_size = 65 * KiB;

constexpr int receive_buffers = 4;
constexpr auto retry_interval = std::chrono::milliseconds(200);

std::byte filling_at(std::size_t position)
{
    return static_cast<std::byte>(position % 251);
}

} // namespace

struct Echo::Header {
    std::uint64_t token;
    std::int32_t wave;
    NodeId sender;
    std::uint32_t question;
    std::uint16_t is_echo;
    std::uint16_t address_size;
    std::byte address[4 * FI_NAME_MAX]; // the sender's: not every provider tells who sent a message
};

Echo::Echo(const plan::Rail& rail, std::uint32_t scope, std::size_t peers, ProbeId badge, int wave)
    : endpoint_(rail, peers),
      address_(endpoint_.address()),
      scope_(scope),
      badge_(badge),
      wave_(wave),
      large_size_(std::min(full_size, link::ofi::max_safe_message(endpoint_.info())))
{
    for (int count = 0; count < receive_buffers; count++) {
        take_operation().role = Operation::Role::receive;
    }
}

void Echo::ask(const rpc::ProbeTarget& target)
{
    questions_.push_back({target});
    put(questions_.size() - 1);
}

Echo::Operation& Echo::take_operation()
{
    for (Operation& operation : operations_) {
        if (operation.role == Operation::Role::idle) {
            return operation;
        }
    }
    Operation& operation = operations_.emplace_back();
    operation.buffer.resize(large_size_);
    for (std::size_t position = 0; position < large_size_; position++) {
        operation.buffer[position] = filling_at(position);
    }
    operation.registration = endpoint_.register_memory(operation.buffer);
    return operation;
}

void Echo::put(std::uint32_t number)
{
    Question& question = questions_[number];
    Header header = {
        badge_.token, wave_, badge_.node, number, 0, static_cast<std::uint16_t>(address_.size()), {}};
    std::copy(address_.begin(), address_.end(), header.address);
    send(header, question.stage == Question::Stage::small ? sizeof header : large_size_,
         question.target.address, &question);
}

void Echo::send(const Header& header, std::size_t size, const plan::FabricAddress& to, Question* question)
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
    operation.question = question;
}

bool Echo::poll()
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

void Echo::post(Operation& operation)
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

void Echo::retry(Operation& operation, int error)
{
    operation.is_posted = false;
    if (operation.role == Operation::Role::send) {
        operation.not_before = Clock::now() + retry_interval;
        if (operation.question != nullptr) {
            operation.question->error = error;
        }
    }
}

// Whoever lacks the job's token gets no answer.
void Echo::receive(std::span<const std::byte> message)
{
    Header header = {};
    if (message.size() < sizeof header) {
        return;
    }
    std::memcpy(&header, message.data(), sizeof header);
    if (header.token != badge_.token || header.wave != wave_ || header.address_size > sizeof header.address) {
        return;
    }
    for (std::size_t position = sizeof header; position < message.size(); position++) {
        if (message[position] != filling_at(position)) {
            return; // damaged is as bad as lost
        }
    }
    if (header.is_echo != 0) {
        hear_echo(header, message.size());
        return;
    }
    const plan::FabricAddress asker(header.address, header.address + header.address_size);
    header.sender = badge_.node;
    header.is_echo = 1;
    send(header, message.size(), asker, nullptr);
}

void Echo::hear_echo(const Header& header, std::size_t size)
{
    if (header.question >= questions_.size()) {
        return;
    }
    Question& question = questions_[header.question];
    if (header.sender != question.target.path.to) {
        question.met_stranger = true;
    } else if (question.stage == Question::Stage::small) {
        question.stage = Question::Stage::large;
        question.error = 0;
        put(header.question);
    } else if (size == large_size_) {
        question.stage = Question::Stage::answered;
    }
}

} // namespace moor::prober
