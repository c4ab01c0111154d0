#include "boot/step.hpp"

#include "base/error.hpp"
#include "boot/connection.hpp"
#include "boot/task_variables.hpp"

#include <sys/random.h>

#include <charconv>

namespace moor::boot {

std::uint64_t random_number()
{
    std::uint64_t number = 0;
    if (getentropy(&number, sizeof number) != 0) {
        fail_system("cannot draw a random number");
    }
    return number;
}

Invitation Invitation::create(Purpose purpose)
{
    return {random_number(), random_number(), {random_password(), purpose}};
}

std::string Invitation::hub_socket() const
{
    return fmt::format("moor/hub/{:016x}", id);
}

std::string Invitation::agent_socket(int part) const
{
    return fmt::format("moor/agent/{:016x}/{}", id, part);
}

plan::Policy Wishes::policy(const Environment& environment) const
{
    return plan::read_policy({iface, provider, explain, environment, site});
}

int Command::application_of(Rank rank) const
{
    int application = 0;
    while (rank >= programs.at(application).ranks) {
        rank -= programs[application++].ranks;
    }
    return application;
}

void show_pinning(const plan::Task& task, const Setter& set)
{
    set("MOOR_RANK_IFACE", task.interface);
    set("MOOR_RANK_ADDR", task.address ? task.address.host() : "");
}

LauncherMarks LauncherMarks::in(const Environment& environment)
{
    const auto value = [&](const char* name) { return variable(environment, name).value_or(""); };
    return {value("PMIX_NAMESPACE"), value("PMI_FD") + value("PMI_RANK") + value("PMI_SIZE")};
}

void Ticket::issue(const Setter& set) const
{
    set(variable, to_text(plan::encode(*this)));
    set("MOOR_RANK", std::to_string(rank));
    set("MOOR_RANK_COUNT", std::to_string(size));
}

std::optional<Ticket> Ticket::in(const Environment& environment)
{
    const auto text = boot::variable(environment, variable);
    if (!text) {
        return std::nullopt;
    }
    try {
        return plan::decode<Ticket>(from_text(*text));
    } catch (const Error& error) {
        fail(
            "cannot read {}: {}\n"
            "  likely cause: the launcher and this program's libmpi are from different releases of Moor\n"
            "  try: run the program with the libmpi that was installed with the Slurm plugin or with mpiexec",
            variable, error.what());
    }
}

Wishes own_wishes()
{
    return Ticket::in(without_other_tasks(own_environment())).value_or(Ticket{}).wishes;
}

std::string to_text(const plan::Encoded& bytes)
{
    std::string text = fmt::format("{}:", protocol_version);
    for (const std::byte byte : bytes) {
        constexpr std::string_view digits = "0123456789abcdef";
        text += digits[static_cast<unsigned>(byte) / 16];
        text += digits[static_cast<unsigned>(byte) % 16];
    }
    return text;
}

plan::Encoded from_text(std::string_view text)
{
    const std::string prefix = to_text({});
    if (!text.starts_with(prefix)) {
        fail("it is not in protocol {}, which this release of Moor speaks", protocol_version);
    }
    plan::Encoded bytes;
    for (text.remove_prefix(prefix.size()); !text.empty(); text.remove_prefix(2)) {
        std::uint8_t byte = 0;
        if (text.size() < 2 || std::from_chars(&text[0], &text[0] + 2, byte, 16).ptr != &text[0] + 2) {
            fail("it is damaged");
        }
        bytes.push_back(std::byte{byte});
    }
    return bytes;
}

} // namespace moor::boot
