#include "rpc/rank_env.hpp"

#include "rpc/task_variables.hpp"
#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

#include <charconv>

namespace moor::rpc {
namespace {

// Wrappers pass variables through shells, files and comma-separated lists, so only plain characters are kept.
std::string escape(std::string_view value)
{
    std::string text;
    for (const unsigned char letter : value) {
        const bool is_plain = (letter < 128 && std::isalnum(letter) != 0) ||
                              std::string_view("._/:-").find(static_cast<char>(letter)) != std::string::npos;
        text += is_plain ? std::string(1, static_cast<char>(letter)) : fmt::format("%{:02x}", letter);
    }
    return text;
}

std::string unescape(std::string_view text)
{
    std::string value;
    for (std::size_t index = 0; index < text.size(); index++) {
        unsigned char letter = text[index];
        if (letter == '%' && index + 2 < text.size()) {
            std::from_chars(&text[index + 1], &text[index + 1] + 2, letter, 16);
            index += 2;
        }
        value += static_cast<char>(letter);
    }
    return value;
}

// The ticket's keys. Later releases may add keys, but must not change the meaning of these.
void visit_keys(auto& env, auto visit)
{
    visit("protocol", env.protocol);
    visit("rank", env.rank);
    visit("size", env.size);
    visit("local", env.local_ranks);
    visit("agent", env.socket);
    visit("agent_error", env.agent_error);
    visit("site", env.network_options.plugstack_arguments);
    visit("iface", env.network_options.iface);
    visit("provider", env.network_options.provider);
    visit("explain", env.network_options.explain);
    visit("no_in_addr_any", env.network_options.listens_at_host_name);
    visit("pmix_namespace", env.fingerprint.pmix);
    visit("pmi", env.fingerprint.pmi);
    visit("step", env.slurm_step);
    visit("scancel", env.scancel);
    visit("has_pmix", env.has_pmix);
    visit("application", env.application);
    visit("universe", env.universe);
}

// A list repeats its key, and a key whose value is absent is left out.
struct TicketWriter {
    std::vector<std::string>& entries;

    void add(const char* key, std::string_view value) const
    {
        entries.push_back(fmt::format("{}={}", key, escape(value)));
    }

    void operator()(const char* key, int number) const { add(key, std::to_string(number)); }

    void operator()(const char* key, const std::string& text) const
    {
        if (!text.empty()) {
            add(key, text);
        }
    }

    void operator()(const char* key, const std::optional<std::string>& text) const
    {
        if (text) {
            add(key, *text);
        }
    }

    void operator()(const char* key, const std::vector<std::string>& texts) const
    {
        for (const std::string& text : texts) {
            add(key, text);
        }
    }

    void operator()(const char* key, const std::vector<Rank>& ranks) const
    {
        std::string text;
        for (const Rank rank : ranks) {
            text += fmt::format("{}{}", text.empty() ? "" : ".", rank);
        }
        add(key, text);
    }
};

void read_value(const std::string& text, int& number)
{
    number = static_cast<int>(std::clamp<std::int64_t>(parse_integer(text).value_or(-1), -1, INT32_MAX));
}

void read_value(const std::string& text, bool& flag)
{
    flag = text == "1";
}

void read_value(const std::string& text, std::string& value)
{
    value = text;
}

void read_value(const std::string& text, std::optional<std::string>& value)
{
    value = text;
}

void read_value(const std::string& text, std::vector<std::string>& texts)
{
    texts.push_back(text);
}

void read_value(const std::string& text, std::vector<Rank>& ranks)
{
    ranks = slurm::parse_task_list(text, ".");
}

} // namespace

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
    std::vector<std::string> entries;
    visit_keys(*this, TicketWriter{entries});
    set(variable, join(entries, "+"));
    set("MOOR_RANK", std::to_string(rank));
    set("MOOR_RANK_COUNT", std::to_string(size));
}

std::optional<RankEnv> RankEnv::from(const os::Environment& environment)
{
    RankEnv env = {.rank = -1, .protocol = 0};
    for (const std::string& entry : split(os::get_variable(environment, variable).value_or(""), "+")) {
        const std::size_t equals = std::min(entry.find('='), entry.size() - 1);
        visit_keys(env, [&](std::string_view key, auto& value) {
            if (key == std::string_view(entry).substr(0, equals)) {
                read_value(unescape(std::string_view(entry).substr(equals + 1)), value);
            }
        });
    }
    const bool is_whole = env.protocol > 0 && env.rank >= 0 && env.rank < env.size && !env.socket.empty();
    return is_whole ? std::optional(env) : std::nullopt;
}

NetworkOptions own_network_options()
{
    return RankEnv::from(without_inherited_task_variables(os::own_environment()))
        .value_or(RankEnv{})
        .network_options;
}

} // namespace moor::rpc
