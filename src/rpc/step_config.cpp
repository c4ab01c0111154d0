#include "rpc/step_config.hpp"

#include "os/gpu_access.hpp"
#include "rpc/message_kinds.hpp"
#include "util/error.hpp"

#include <charconv>

namespace moor::rpc {

HubContact HubContact::create(Purpose purpose)
{
    return {os::random_number(), os::random_number(), {random_password(), purpose}};
}

std::string HubContact::hub_socket() const
{
    return fmt::format("moor/hub/{:016x}", id);
}

std::string HubContact::agent_socket(int part) const
{
    return fmt::format("moor/agent/{:016x}/{}", id, part);
}

plan::Policy NetworkOptions::policy(const os::Environment& environment) const
{
    const auto gpu_vendor = [] { return os::other_gpu_vendor(); };
    return plan::read_policy({iface, provider, explain, environment, plugstack_arguments, gpu_vendor});
}

HubListener NetworkOptions::hub_listener(const os::Environment& environment) const
{
    return {policy(environment).ports.value_or(PortRange{}), listens_at_host_name};
}

int LaunchCommand::application_of(Rank rank) const
{
    int application = 0;
    while (rank >= programs.at(application).ranks) {
        rank -= programs[application++].ranks;
    }
    return application;
}

std::string to_versioned_hex(const Encoded& bytes)
{
    std::string text = fmt::format("{}:", protocol_version);
    for (const std::byte byte : bytes) {
        constexpr std::string_view digits = "0123456789abcdef";
        text += digits[static_cast<unsigned>(byte) / 16];
        text += digits[static_cast<unsigned>(byte) % 16];
    }
    return text;
}

Encoded from_versioned_hex(std::string_view text)
{
    const std::string prefix = to_versioned_hex({});
    if (!text.starts_with(prefix)) {
        fail("it is not in protocol {}, which this release of Moor speaks", protocol_version);
    }
    Encoded bytes;
    for (text.remove_prefix(prefix.size()); !text.empty(); text.remove_prefix(2)) {
        std::uint8_t byte = 0;
        if (text.size() < 2 || std::from_chars(&text[0], &text[0] + 2, byte, 16).ptr != &text[0] + 2) {
            fail("it is damaged");
        }
        bytes.push_back(std::byte{byte});
    }
    return bytes;
}

} // namespace moor::rpc
