#include "rpc/step_config.hpp"

#include "rpc/connection.hpp"
#include "rpc/task_variables.hpp"
#include "util/error.hpp"

#include <sys/random.h>

#include <charconv>

namespace moor::rpc {

std::uint64_t random_number()
{
    std::uint64_t number = 0;
    if (getentropy(&number, sizeof number) != 0) {
        fail_system("cannot draw a random number");
    }
    return number;
}

HubContact HubContact::create(Purpose purpose)
{
    return {random_number(), random_number(), {random_password(), purpose}};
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
    return plan::read_policy({iface, provider, explain, environment, plugstack_arguments});
}

int LaunchCommand::application_of(Rank rank) const
{
    int application = 0;
    while (rank >= programs.at(application).ranks) {
        rank -= programs[application++].ranks;
    }
    return application;
}

void set_nic_variables(const plan::TaskBinding& task, const VariableSetter& set)
{
    set("MOOR_RANK_IFACE", task.interface);
    set("MOOR_RANK_ADDR", task.address ? task.address.host() : "");
}

LauncherFingerprint LauncherFingerprint::from(const os::Environment& environment)
{
    const auto value = [&](const char* name) { return os::get_variable(environment, name).value_or(""); };
    return {value("PMIX_NAMESPACE"), value("PMI_FD") + value("PMI_RANK") + value("PMI_SIZE")};
}

void RankEnv::export_variables(const VariableSetter& set) const
{
    set(variable, to_versioned_hex(encode(*this)));
    set("MOOR_RANK", std::to_string(rank));
    set("MOOR_RANK_COUNT", std::to_string(size));
}

std::optional<RankEnv> RankEnv::from(const os::Environment& environment)
{
    const auto text = os::get_variable(environment, variable);
    if (!text) {
        return std::nullopt;
    }
    try {
        return decode<RankEnv>(from_versioned_hex(*text));
    } catch (const Error& error) {
        fail(
            "cannot read {}: {}\n"
            "  likely cause: the launcher and this program's libmpi are from different releases of Moor\n"
            "  try: run the program with the libmpi that was installed with the Slurm plugin or with mpiexec",
            variable, error.what());
    }
}

NetworkOptions own_network_options()
{
    return RankEnv::from(without_inherited_task_variables(os::own_environment()))
        .value_or(RankEnv{})
        .network_options;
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
