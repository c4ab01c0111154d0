// Where agents come to their hub, and wardens to mpiexec, and say hello with the password.
#pragma once

#include "boot/line.hpp"
#include "boot/messages.hpp"

#include <list>

namespace moor::boot {

// Whoever fails to give the password is told nothing, and changes nothing.
class Gate {
public:
    // It hands the line over to its own handlers, or drops it. It may close the gate.
    using Handler = std::function<void(Hello, std::unique_ptr<Line>)>;

    Gate(Loop& loop, const Password& password, Handler admitted);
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
    void examine(Strangers::iterator stranger, const Frame& frame);

    Loop& loop_;
    Password password_;
    Handler admitted_;
    std::list<Listener> listeners_;
    Strangers strangers_;
};

} // namespace moor::boot
