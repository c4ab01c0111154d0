#include "engine/counters.hpp"

#include "engine/engine.hpp"

namespace moor::engine {
namespace {

template <std::size_t rail>
constexpr Counter rail_bytes(const char* name)
{
    return {name, Counter::Kind::total,
            "The part of network_bytes that went on this rail. The first is rail 0.",
            [](const Engine& engine) { return std::get<rail>(engine.traffic().rail_bytes); }};
}

} // namespace

std::span<const Counter> counters()
{
    using enum Counter::Kind;
    using Value = std::uint64_t;
    static constexpr Counter table[] = {
        {"shm_packets", total, "Packets sent through shared memory.",
         [](const Engine& engine) -> Value { return engine.traffic().shm_packets; }},
        {"shm_bytes", total, "Bytes that this rank moved within its node, envelopes included.",
         [](const Engine& engine) -> Value { return engine.traffic().shm_bytes; }},
        {"network_packets", total, "Packets and bulk transfers sent through libfabric.",
         [](const Engine& engine) -> Value { return engine.traffic().network_packets; }},
        {"network_bytes", total, "Bytes sent through libfabric, envelopes included.",
         [](const Engine& engine) -> Value { return engine.traffic().network_bytes(); }},
        {"network_accesses", total, "Puts and gets made with the provider's own RMA.",
         [](const Engine& engine) -> Value { return engine.traffic().network_accesses; }},
        {"posted_receives", level, "Receives that wait for a message.",
         [](const Engine& engine) -> Value { return engine.matcher().receive_count(); }},
        {"unexpected_messages", level, "Messages that wait for a receive.",
         [](const Engine& engine) -> Value { return engine.matcher().message_count(); }},
        {"unexpected_bytes", level, "Memory held by messages that wait for a receive.",
         [](const Engine& engine) -> Value { return engine.unexpected_bytes(); }},
        {"time_asleep", time, "Time spent asleep in waits.",
         [](const Engine& engine) -> Value {
             return std::chrono::nanoseconds(engine.time_asleep()).count();
         }},
        rail_bytes<0>("rail0_bytes"),
        rail_bytes<1>("rail1_bytes"),
        rail_bytes<2>("rail2_bytes"),
        rail_bytes<3>("rail3_bytes"),
        rail_bytes<4>("rail4_bytes"),
        rail_bytes<5>("rail5_bytes"),
        rail_bytes<6>("rail6_bytes"),
        rail_bytes<7>("rail7_bytes"),
    };
    return table;
}

} // namespace moor::engine
