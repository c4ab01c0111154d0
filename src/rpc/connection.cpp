#include "rpc/connection.hpp"

#include "rpc/messages.hpp"
#include "util/error.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace moor::rpc {
namespace {

// Also the most that can be made to wait here before it is authenticated.
constexpr std::size_t longest_record = std::size_t{16} << 10;

// Every release keeps this layout, so that any two can tell that they differ.
struct FrameHeader {
    std::uint16_t version;
    Kind kind;
    std::uint32_t size;
};

// One buffer and room for one descriptor, as sendmsg and recvmsg take them.
struct Parcel {
    iovec data;
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
    msghdr header = {nullptr, 0, &data, 1, control, sizeof control, 0};
};

ssize_t send_part(int socket, std::span<const std::byte> bytes, const os::Descriptor& file)
{
    Parcel parcel = {{const_cast<std::byte*>(bytes.data()), bytes.size()}};
    if (file) {
        const int number = file.get();
        cmsghdr* rights = CMSG_FIRSTHDR(&parcel.header);
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        rights->cmsg_len = CMSG_LEN(sizeof number);
        std::memcpy(CMSG_DATA(rights), &number, sizeof number);
    } else {
        parcel.header.msg_controllen = 0;
    }
    return sendmsg(socket, &parcel.header, MSG_DONTWAIT | MSG_NOSIGNAL);
}

// Takes the first message out of the input, if all of it is there.
std::optional<Frame> cut_frame(Encoded& input, std::size_t limit)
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
        const ssize_t sent = send_part(socket_.get(), rest, next.file);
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

os::Descriptor Connection::take_file()
{
    if (files_.empty()) {
        fail("cannot receive the node's shared memory: too many files are open\n  try: raise ulimit -n");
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
    const auto part = rest.first(std::min(rest.size(), longest_record - Cipher::tag_size));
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
        return cut_frame(input_, limit_);
    }
    std::optional<Handshake::Ciphers>& ciphers = encryption_->ciphers;
    Encoded& decrypted = encryption_->decrypted;
    while (true) {
        if (std::optional<Frame> frame = cut_frame(decrypted, limit_)) {
            return frame;
        }
        const std::optional<Frame> outer =
            cut_frame(input_, ciphers ? longest_record : Handshake::message_size);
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
    Parcel parcel = {{bytes, sizeof bytes}};
    const ssize_t size = recvmsg(socket_.get(), &parcel.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size <= 0) {
        closed_ = size == 0 || errno != EAGAIN;
        return false;
    }
    const cmsghdr* rights = CMSG_FIRSTHDR(&parcel.header);
    if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
        int number = -1;
        std::memcpy(&number, CMSG_DATA(rights), sizeof number);
        files_.emplace_back(number);
    }
    input_.insert(input_.end(), bytes, bytes + size);
    return true;
}

} // namespace moor::rpc
