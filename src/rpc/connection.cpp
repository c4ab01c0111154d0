#include "rpc/connection.hpp"

#include "os/fd_exchange.hpp"
#include "util/error.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace moor::rpc {
namespace {

// This also limits how much unauthenticated input is buffered.
constexpr std::size_t max_record_size = std::size_t{16} << 10;

// Every release keeps this layout, so that any two can detect a version mismatch.
struct FrameHeader {
    std::uint16_t version;
    Kind kind;
    std::uint32_t size;
};

// Removes the first message from the input, if it is complete.
std::optional<Frame> take_frame(Encoded& input, std::size_t limit)
{
    FrameHeader header = {};
    if (input.size() < sizeof header) {
        return std::nullopt;
    }
    std::memcpy(&header, input.data(), sizeof header);
    if (header.version != protocol_version) {
        fail("the other end speaks protocol {}, and this release of Moor speaks {}", header.version,
             protocol_version);
    }
    if (header.size > limit) {
        fail("a message of {} bytes is beyond the limit of {}", header.size, limit);
    }
    if (input.size() - sizeof header < header.size) {
        return std::nullopt;
    }
    const auto body = input.begin() + sizeof header;
    Frame frame = {header.kind, Encoded(body, body + header.size)};
    input.erase(input.begin(), body + header.size);
    return frame;
}

} // namespace

Packet::Packet(Kind kind, const Encoded& body)
{
    const FrameHeader header = {protocol_version, kind, static_cast<std::uint32_t>(body.size())};
    Encoded bytes(sizeof header + body.size());
    std::memcpy(bytes.data(), &header, sizeof header);
    std::copy(body.begin(), body.end(), bytes.begin() + sizeof header);
    bytes_ = std::make_shared<const Encoded>(std::move(bytes));
}

Connection::Connection(os::Descriptor socket, std::size_t limit) : socket_(std::move(socket)), limit_(limit)
{
}

Connection::Connection(os::Descriptor socket, const Secret& secret, Role role) : Connection(std::move(socket))
{
    encryption_ = std::make_unique<Encryption>(Encryption{Handshake(secret, role)});
    continue_handshake();
}

void Connection::send(const Packet& packet, const os::Descriptor& file)
{
    os::Descriptor copy(file ? fcntl(file.get(), F_DUPFD_CLOEXEC, 0) : -1);
    if (file && !copy) {
        fail_system("cannot pass on shared memory (see ulimit -n)");
    }
    (encryption_ ? encryption_->waiting : backlog_).push_back({packet, std::move(copy)});
    flush();
}

void Connection::flush()
{
    while (!backlog_.empty() || encrypt_next_record()) {
        Outgoing& next = backlog_.front();
        const auto rest = std::span(next.packet.bytes()).subspan(next.sent);
        const ssize_t sent = os::send_with_fd(socket_.get(), rest, next.file);
        if (sent < 0) {
            if (errno != EAGAIN) {
                backlog_.clear();
                shutdown(socket_.get(), SHUT_RDWR); // so that both ends read the end of the stream
            }
            return;
        }
        next.file = {};
        next.sent += sent;
        if (next.sent == next.packet.bytes().size()) {
            backlog_.pop_front();
        }
    }
}

std::optional<Frame> Connection::receive()
{
    std::optional<Frame> frame = next_frame();
    while (!frame && read_more()) {
        frame = next_frame();
    }
    return frame;
}

std::optional<Frame> Connection::receive_or_close()
{
    try {
        return receive();
    } catch (const Error& failure) {
        error_ = failure.what();
        closed_ = true;
        return std::nullopt;
    }
}

os::Descriptor Connection::take_file()
{
    if (files_.empty()) {
        os::fail_for_dropped_fd();
    }
    os::Descriptor file = std::move(files_.front());
    files_.pop_front();
    return file;
}

void Connection::continue_handshake()
{
    Handshake& handshake = encryption_->handshake;
    if (handshake.must_write()) {
        backlog_.push_back({Packet(Kind::handshake, handshake.write()), {}});
    }
    if (handshake.is_done()) {
        encryption_->ciphers = handshake.ciphers();
    }
    flush();
}

bool Connection::encrypt_next_record()
{
    if (!encryption_ || !encryption_->ciphers || encryption_->waiting.empty()) {
        return false;
    }
    Outgoing& next = encryption_->waiting.front();
    const auto rest = std::span(next.packet.bytes()).subspan(next.sent);
    const auto part = rest.first(std::min(rest.size(), max_record_size - Cipher::tag_size));
    backlog_.push_back(
        {Packet(Kind::encrypted, encryption_->ciphers->sending.encrypt(part)), std::exchange(next.file, {})});
    next.sent += part.size();
    if (part.size() == rest.size()) {
        encryption_->waiting.pop_front();
    }
    return true;
}

std::optional<Frame> Connection::next_frame()
{
    if (!encryption_) {
        return take_frame(input_, limit_);
    }
    std::optional<Handshake::Ciphers>& ciphers = encryption_->ciphers;
    Encoded& decrypted = encryption_->decrypted;
    while (true) {
        if (std::optional<Frame> frame = take_frame(decrypted, limit_)) {
            return frame;
        }
        const std::optional<Frame> outer =
            take_frame(input_, ciphers ? max_record_size : Handshake::message_size);
        if (!outer) {
            return std::nullopt;
        }
        if (outer->kind != (ciphers ? Kind::encrypted : Kind::handshake)) {
            fail("the other end has sent a message in clear");
        }
        if (ciphers) {
            const Encoded plaintext = ciphers->receiving.decrypt(outer->body);
            decrypted.insert(decrypted.end(), plaintext.begin(), plaintext.end());
        } else {
            encryption_->handshake.read(outer->body);
            continue_handshake();
        }
    }
}

bool Connection::read_more()
{
    std::byte bytes[8192];
    os::Descriptor file;
    const ssize_t size = os::receive_with_fd(socket_.get(), bytes, file);
    if (size <= 0) {
        closed_ = size == 0 || errno != EAGAIN;
        return false;
    }
    if (file) {
        files_.push_back(std::move(file));
    }
    input_.insert(input_.end(), bytes, bytes + size);
    return true;
}

} // namespace moor::rpc
