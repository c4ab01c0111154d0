// What an engine needs from the job around it.
#pragma once

#include "engine/request.hpp"
#include "link/fault.hpp"
#include "util/clock.hpp"

#include <string_view>

namespace moor::engine {

// What a thread is waiting for. With neither pointer, it may be any transfer that is under way.
struct WaitState {
    enum class Mode : std::uint8_t { blocked, polling, finalizing };

    const Transfer* transfer = nullptr;
    const Envelope* probe = nullptr;
    Mode mode = Mode::blocked;
};

class RuntimeHooks {
public:
    virtual NodeId node_of(PeerId peer) const = 0;

    // Traffic to this peer is stuck, so the path should be tested.
    virtual void report_stalled_path(PeerId peer, bool has_worked) = 0;

    // Throws if the job cannot go on.
    virtual void check_alive() = 0;

    // The first is called a few times a second while nothing happens. Both may call Engine::fail_network.
    virtual void report_wait(const WaitState&, Instant) {}
    virtual void report_fault(const link::Fault&) {}

    // The clock by which paths are judged.
    virtual Instant now() const { return Clock::now(); }

    // Ends the job.
    [[noreturn]] virtual void fail_job(std::string_view reason) = 0;

    // Ends the job at once, for an error that is certainly this process's own.
    virtual void abort_job(std::string_view reason) { fail_job(reason); }

protected:
    ~RuntimeHooks() = default;
};

} // namespace moor::engine
