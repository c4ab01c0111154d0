// Where agents come to their hub, and wardens to mpiexec, prove that they know its secret, and say hello.
#pragma once

#include "boot/line.hpp"
#include "boot/messages.hpp"

#include <list>

namespace moor::boot {

// Whoever fails the handshake learns nothing, and changes nothing.
class Gate {
public:
    // It hands the line over to its own handlers, or drops it. It may close the gate.
    using Handler = std::function<void(Hello, std::unique_ptr<Line>)>;

    Gate(Loop& loop, const Secret& secret, Handler admitted);
    Gate(const Gate&) = delete;

    void listen(Descriptor socket);

    // Stops listening, and hangs up on those who have not said hello yet.
    void close();

private:
    struct Stranger {
        std::unique_ptr<Line> line;
        Loop::Registration deadline;
    };
    using Strangers = std::list<Stranger>;

    void receive_stranger(Descriptor socket);
    Duration time_for_next_stranger() const;
    void examine(Strangers::iterator stranger, const Frame& frame);

    Loop& loop_;
    Secret secret_;
    Handler admitted_;
    std::list<Listener> listeners_;
    Strangers strangers_;
};

} // namespace moor::boot
