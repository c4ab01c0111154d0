#include "doctor/traffic.hpp"

#include "doctor/message_checks.hpp"
#include "doctor/window_checks.hpp"
#include "engine/lock.hpp"
#include "runtime/runtime.hpp"
#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

#include <cstdio>

namespace moor::doctor {
namespace {

// Other output, such as libfabric's log, shares the stream.
constexpr std::string_view step_mark = "moor-traffic-step";

struct TrafficStep {
    const char* name;
    Duration (*check)(Ring&);
};

constexpr TrafficStep checked_steps[] = {
    {"injected, 8 B", [](Ring& ring) { return check_exchanges(ring, 8, 200); }},
    {"eager, 1 KiB", [](Ring& ring) { return check_exchanges(ring, KiB, 100); }},
    {"eager, 8 KiB", [](Ring& ring) { return check_exchanges(ring, 8 * KiB, 50); }},
    {"burst, 1000 of 64 B", [](Ring& ring) { return check_burst(ring, 64, 1000); }},
    {"burst, 200 of 8 KiB", [](Ring& ring) { return check_burst(ring, 8 * KiB, 200); }},
    {"unexpected, 100 of 1 KiB", [](Ring& ring) { return check_unexpected(ring, KiB, 100); }},
    {"synchronous, 8 B", check_synchronous},
    {"medium, 96 KiB", [](Ring& ring) { return check_exchanges(ring, 96 * KiB, 10); }},
    {"rendezvous, 512 KiB", [](Ring& ring) { return check_exchanges(ring, 512 * KiB, 5); }},
    {"rendezvous, 4 MiB", [](Ring& ring) { return check_exchanges(ring, 4 * MiB, 3); }},
    {"burst, 16 of 160 KiB", [](Ring& ring) { return check_burst(ring, 160 * KiB, 16); }},
    {"unexpected, 2 of 512 KiB", [](Ring& ring) { return check_unexpected(ring, 512 * KiB, 2); }},
    {"sizes, 0 B to 128 KiB", check_sizes},
    {"noncontiguous, 2 KiB", [](Ring& ring) { return check_noncontiguous(ring, 2 * KiB); }},
    {"noncontiguous, 512 KiB", [](Ring& ring) { return check_noncontiguous(ring, 512 * KiB); }},
    {"receive of 1 MiB, sender busy for 200 ms", check_busy_sender},
    {"put, 8 B", [](Ring& ring) { return check_puts(ring, 8, 20); }},
    {"put, 512 KiB", [](Ring& ring) { return check_puts(ring, 512 * KiB, 3); }},
    {"get, 8 B", [](Ring& ring) { return check_gets(ring, 8, 20); }},
    {"get, 512 KiB", [](Ring& ring) { return check_gets(ring, 512 * KiB, 3); }},
    {"exclusive locks", check_locks},
    {"fetch and add", check_fetch_and_add},
    {"compare and swap", check_compare_and_swap},
};

void print_step(const StepLine& line)
{
    fmt::print("\n{}\t{}\t{}\t{}\n", step_mark, line.step, std::chrono::nanoseconds(line.time).count(),
               line.error);
    std::fflush(stdout);
}

} // namespace

std::vector<std::string> traffic_steps()
{
    std::vector<std::string> names = {"start"};
    for (const TrafficStep& step : checked_steps) {
        names.emplace_back(step.name);
    }
    names.emplace_back("finalize");
    return names;
}

std::optional<StepLine> StepLine::parse(std::string_view line)
{
    const std::vector<std::string> parts = line.starts_with(step_mark) ? split(line, "\t") : split("", "");
    const auto step = parts.size() >= 3 ? parse_integer(parts[1]) : std::nullopt;
    const auto time = step ? parse_integer(parts[2]) : std::nullopt;
    if (!time || *step < 0 || *step > std::ssize(checked_steps) + 1) {
        return std::nullopt;
    }
    return StepLine{static_cast<std::size_t>(*step), std::chrono::nanoseconds(*time),
                    parts.size() > 3 ? parts[3] : ""};
}

void run_traffic(std::size_t first_step)
{
    const engine::LockGuard guard; // against the progress thread
    Instant began = Clock::now();
    runtime::Runtime& runtime = runtime::Runtime::acquire();
    print_step({0, Clock::now() - began});
    try {
        Ring ring(runtime.make_comm(runtime.engine().world_context(), runtime.world()));
        for (std::size_t step = std::max<std::size_t>(first_step, 1); step <= std::size(checked_steps);
             step++) {
            ring.barrier();
            const Duration time = checked_steps[step - 1].check(ring);
            print_step({step, time, ring.take_error()});
        }
    } catch (const Error& error) {
        runtime::Runtime::abort(1, error.what());
    }
    began = Clock::now();
    runtime.release(runtime::Runtime::ReleaseMode::collective);
    print_step({std::size(checked_steps) + 1, Clock::now() - began});
}

} // namespace moor::doctor
