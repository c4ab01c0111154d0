// A process that takes wardens to their hosts: an ssh for one, an srun for many, or the warden itself here.
#pragma once

#include "boot/loop.hpp"
#include "launch/messages.hpp"
#include "launch/warden_steps.hpp"

namespace moor::launch {

// Each gives a command that runs this installation's warden. `program` replaces the usual one.
std::vector<std::string> warden_here();
std::vector<std::string> warden_by_ssh(const std::string& program, const std::string& host);
std::vector<std::string> wardens_by_srun(const std::string& program, const WardenStep& step);

// It is in a session of its own, so Ctrl-C does not end it before the ranks, and it cannot ask for a
// password. It ends with this process.
class Courier {
public:
    Courier(boot::Loop& loop, const std::vector<std::string>& command, const boot::Environment& environment,
            const Summons& summons, std::function<void(const Courier&)> ended);
    Courier(const Courier&) = delete;
    ~Courier();

    // Asks it to end.
    void recall() const;

    bool has_ended() const { return wait_status_.has_value(); }

    // "ssh exited with status 255", and the last that it printed as further lines.
    std::string account() const;

private:
    std::string name_;
    Descriptor words_; // its output, which a healthy job does not show
    pid_t id_ = 0;
    boot::Process process_;
    boot::Loop::Registration watch_;
    std::optional<int> wait_status_;
};

} // namespace moor::launch
