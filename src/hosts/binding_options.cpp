#include "hosts/binding_options.hpp"

#include "util/error.hpp"
#include "util/parse_values.hpp"
#include "util/strings.hpp"

namespace moor::hosts {
namespace {

using Mode = rpc::Binding::Mode;

constexpr std::pair<std::string_view, plan::TopologyLevel> level_names[] = {
    {"hwthread", plan::TopologyLevel::thread},  {"core", plan::TopologyLevel::core},
    {"numa", plan::TopologyLevel::memory_node}, {"socket", plan::TopologyLevel::package},
    {"package", plan::TopologyLevel::package},
};

std::optional<plan::TopologyLevel> level_named(std::string_view word)
{
    for (const auto& [name, level] : level_names) {
        if (word == name) {
            return level;
        }
    }
    return std::nullopt;
}

// Reads the qualifiers after the colons. Some of Open MPI's only permit what Moor allows anyway, and are
// ignored.
void read_qualifiers(std::span<const std::string> words, MappingOptions& options)
{
    for (const std::string& word : words) {
        if (word.starts_with("pe=") || parse_integer(word)) {
            options.binding.width =
                parse_count(word.substr(word.find('=') + 1), "a rank's number of cores", max_ranks_per_host);
            options.binding.mode = options.binding.mode == Mode::none ? Mode::none : Mode::fixed;
        } else if (word == "oversubscribe") {
            options.oversubscribes = true;
        } else if (word != "overload-allowed" && word != "if-supported" && word != "span") {
            fail("'{}' has no meaning in -bind-to or -map-by\n  try: PE=N, for N cores to a rank", word);
        }
    }
}

} // namespace

void read_bind_to(std::string_view text, MappingOptions& options)
{
    const std::vector<std::string> words = split(lowercase(text), ":,");
    const auto unit = words.empty() ? std::nullopt : level_named(words[0]);
    if (!unit && (words.empty() || words[0] != "none")) {
        fail("-bind-to takes none, hwthread, core, numa or socket, not '{}'", text);
    }
    options.binding.mode = unit ? Mode::fixed : Mode::none;
    options.binding.unit = unit.value_or(plan::TopologyLevel::core);
    read_qualifiers(std::span(words).subspan(1), options);
}

void read_map_by(std::string_view text, MappingOptions& options, HostRequest& request)
{
    const std::vector<std::string> words = split(lowercase(text), ":,");
    const std::string kind = words.empty() || text.starts_with(':') ? "" : words[0];
    std::size_t used = kind.empty() ? 0 : 1;
    if (kind == "ppr") {
        if (words.size() < 3 || words[2] != "node") {
            fail("-map-by ppr counts only by node, as in ppr:4:node, and not '{}'\n"
                 "  try: -ppn N -map-by socket, which shares a host's N ranks among its sockets",
                 text);
        }
        request.per_host = parse_count(words[1], "the number of ranks on a host", max_ranks_per_host);
        used = 3;
    } else if (kind == "node") {
        options.maps_by_host = true;
    } else if (const auto level = level_named(kind); level >= plan::TopologyLevel::memory_node) {
        options.binding.spread = level;
    } else if (!level && kind != "slot" && (!kind.empty() || words.empty())) {
        fail("-map-by takes slot, hwthread, core, numa, socket, node or ppr:N:node, not '{}'", text);
    }
    read_qualifiers(std::span(words).subspan(used), options);
}

} // namespace moor::hosts
