// Framed messages over a stream socket. Each has a kind and an encoded body, and may carry a descriptor.
//
// A connection that has a secret begins with the handshake. After that its stream of messages is cut into
// records, and each record is encrypted and framed as a message of Kind::encrypted.
#pragma once

#include "os/descriptor.hpp"
#include "rpc/handshake.hpp"
#include "rpc/message_kinds.hpp"
#include "util/codec.hpp"

#include <deque>
#include <memory>
#include <optional>
#include <string>

namespace moor::rpc {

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

// A received message.
struct Frame {
    Kind kind;
    Encoded body;

    template <class Message>
    Message as() const
    {
        return decode<Message>(body);
    }
};

// No call blocks. AsyncConnection and BlockingConnection add the waiting.
class Connection {
public:
    // The largest message that is accepted from moorctl at a status socket, and from the job's own processes.
    static constexpr std::size_t untrusted_limit = std::size_t{64} << 10;
    static constexpr std::size_t trusted_limit = std::size_t{1} << 30;

    // An unencrypted connection, for a Unix socket between one user's processes.
    explicit Connection(os::Descriptor socket, std::size_t limit = trusted_limit);

    // An authenticated connection. No message is sent or received until the peer has proved that it knows the
    // secret. `receive` drives the handshake, and messages that are sent meanwhile are queued.
    Connection(os::Descriptor socket, const Secret& secret, Role role);

    int descriptor() const { return socket_.get(); }

    // Sends as much as the socket accepts, and keeps the rest for `flush`. A closed peer is no error here.
    void send(const Packet& packet, const os::Descriptor& file = {});
    void flush();
    bool has_backlog() const { return !backlog_.empty(); }

    // Returns the next complete message, if there is one. Throws an Error if the bytes are malformed, are
    // from another release, or fail authentication. The connection is then unusable.
    std::optional<Frame> receive();

    // Like `receive`, but in place of throwing it marks the connection as closed, with the reason in `error`.
    std::optional<Frame> receive_or_close();
    const std::string& error() const { return error_; }

    // Returns the oldest received descriptor that has not been taken yet.
    os::Descriptor take_file();

    // Whether the peer has closed, and `receive` has returned all that it sent.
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

        // Encrypted only when the socket has room, so that a broadcast is stored once for all connections.
        std::deque<Outgoing> waiting = {};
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
    std::string error_;
};

} // namespace moor::rpc
