// The socket at which `moorctl status` asks about a job. Only the job's user is let in.
#pragma once

#include "boot/line.hpp"

#include <list>

namespace moor::boot {

class Desk {
public:
    // The label is a Slurm job and step, or a hub's process; see the two functions below.
    Desk(Loop& loop, const std::string& label, std::function<void()> asked);
    Desk(const Desk&) = delete;

    // Goes to all who are waiting.
    void answer(const Packet& status);

    static std::string of_step(const std::string& job, const std::string& step);
    static std::string of_hub(pid_t process);

    struct Address {
        std::string label;
        std::string socket;
    };

    // This user's, on this node.
    static std::vector<Address> list();

private:
    struct Visitor {
        std::unique_ptr<Line> line;
        bool is_waiting = false;
    };

    void receive(Descriptor socket);

    Loop& loop_;
    std::function<void()> asked_;
    std::list<Visitor> visitors_;
    Listener listener_;
};

} // namespace moor::boot
