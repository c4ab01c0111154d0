// Messages over a stream socket. Each is a kind, an encoded body, and perhaps an open file.
//
// A connection that has a secret begins with the handshake. Its stream of messages is then cut into records,
// each of which is encrypted and framed as a message of Kind::encrypted.
#pragma once

#include "os/descriptor.hpp"
#include "rpc/handshake.hpp"
#include "util/codec.hpp"

#include <deque>
#include <memory>
#include <optional>

namespace moor::rpc {

// Raise it with any change to a message, to a brief or to the ticket.
constexpr std::uint16_t protocol_version = 2;

enum class Kind : std::uint16_t; // see messages.hpp

// A message that is ready to send. Copies share the bytes, so a broadcast is encoded and held once.
class Packet {
public:
    Packet(Kind kind) : Packet(kind, {}) {}

    template <class Message, Kind kind = Message::kind>
    Packet(const Message& message) : Packet(kind, encode(message))
    {
    }

    const Encoded& bytes() const { return *bytes_; }

private:
    friend class Connection;

    Packet(Kind kind, const Encoded& body);

    std::shared_ptr<const Encoded> bytes_;
};

struct Frame {
    Kind kind;
    Encoded body;

    template <class Message>
    Message as() const
    {
        return decode<Message>(body);
    }
};

// No call blocks.
class Connection {
public:
    // Until the peer has proved itself, it cannot make this end hold more than this.
    static constexpr std::size_t untrusted_limit = std::size_t{64} << 10;
    static constexpr std::size_t trusted_limit = std::size_t{1} << 30;

    // In clear, for a Unix socket between one user's processes.
    explicit Connection(os::Descriptor socket, std::size_t limit = trusted_limit);

    // No message is sent or received until the other end has proved that it knows the secret. `receive`
    // drives the handshake, and what is sent meanwhile waits.
    Connection(os::Descriptor socket, const Secret& secret, Role role);

    int descriptor() const { return socket_.get(); }
    void trust() { limit_ = trusted_limit; }

    // Sends what the socket takes, and keeps the rest for `flush`. A peer that is gone is no error here.
    void send(const Packet& packet, const os::Descriptor& file = {});
    void flush();
    bool has_backlog() const { return !backlog_.empty(); }

    // The next whole message, if one has come. Throws an Error for bytes that are not one of this release,
    // or that fail the authentication. The connection is then of no further use.
    std::optional<Frame> receive();

    // The oldest file that came with a message and has not been taken.
    os::Descriptor take_file();

    // Whether the peer is gone, and `receive` has given all that it sent.
    bool is_closed() const { return closed_; }

private:
    struct Outgoing {
        Packet packet;
        os::Descriptor file;
        std::size_t sent = 0;
    };

    struct Encryption {
        Handshake handshake;
        std::optional<Handshake::Ciphers> ciphers = {};
        std::deque<Outgoing> waiting =
            {}; // encrypted only as the socket takes it, so a broadcast is held once
        Encoded decrypted = {};
    };

    void continue_handshake();
    bool encrypt_next_record();
    std::optional<Frame> next_frame();
    bool read_more();

    os::Descriptor socket_;
    std::size_t limit_;
    std::unique_ptr<Encryption> encryption_;
    std::deque<Outgoing> backlog_;
    Encoded input_;
    std::deque<os::Descriptor> files_;
    bool closed_ = false;
};

} // namespace moor::rpc
