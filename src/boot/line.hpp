// Connections and listeners that an event loop serves.
#pragma once

#include "boot/connection.hpp"
#include "boot/loop.hpp"

namespace moor::boot {

class Line {
public:
    // Either may destroy the line. Nothing follows `closed`, whose reason is empty for a plain end of stream.
    struct Handlers {
        std::function<void(const Frame&)> received;
        std::function<void(const std::string& reason)> closed;
    };

    Line(Loop& loop, Connection connection, Handlers handlers);
    Line(const Line&) = delete;
    ~Line() { handlers_->received = {}; }

    // From now on the peer is known, and its messages go to these.
    void hand_over(Handlers handlers);

    void send(const Packet& packet, const Descriptor& file = {});
    Descriptor take_file() { return connection_.take_file(); }
    int descriptor() const { return connection_.descriptor(); }
    bool has_backlog() const { return connection_.has_backlog(); }

private:
    void serve();
    void update_watch();

    Loop& loop_;
    Connection connection_;
    std::shared_ptr<Handlers> handlers_; // emptied once the line is closed or destroyed
    Loop::Ready ready_ = Loop::Ready::to_read;
    Loop::Registration watch_;
};

// Accepts connections. On a Unix socket it turns away every other user.
class Listener {
public:
    Listener(Loop& loop, Descriptor socket, std::function<void(Descriptor)> accepted);
    Listener(const Listener&) = delete;

private:
    void listen();
    void accept_all();

    Loop& loop_;
    Descriptor socket_;
    std::function<void(Descriptor)> accepted_;
    Loop::Registration watch_;
    Loop::Registration pause_;
};

} // namespace moor::boot
