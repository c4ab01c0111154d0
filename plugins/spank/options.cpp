#include "plugins/spank/options.hpp"

#include "plugins/common/task.hpp"
#include "util/log.hpp"

namespace moor::plugin {
namespace {

enum OptionCode { iface_option, provider_option, explain_option };

rpc::NetworkOptions& given_options()
{
    static rpc::NetworkOptions options;
    return options;
}

std::optional<std::string>& option_field(rpc::NetworkOptions& options, int code)
{
    return code == iface_option      ? options.iface
           : code == provider_option ? options.provider
                                     : options.explain;
}

// A bad value is refused by the command to which it was given. On a node it is left for MPI_Init to report.
int on_option(int code, const char* value, int remote)
{
    int result = 0;
    ignore_exceptions([&] {
        // Slurm forwards a missing optional value as the text "(null)".
        const std::string text = value == nullptr || value == std::string_view("(null)") ? "" : value;
        option_field(given_options(), code) = text;
        if (remote == 0) {
            rpc::NetworkOptions alone;
            option_field(alone, code) = text;
            for (const std::string& error : alone.policy({}).errors) {
                report(error);
                result = -1;
            }
        }
    });
    return result;
}

} // namespace

void register_options(spank_t spank)
{
    enum { required_value = 1, optional_value = 2 };
    const auto add = [spank](const char* name, const char* value, int kind, int code, const char* usage) {
        spank_option option = {const_cast<char*>(name),
                               const_cast<char*>(value),
                               const_cast<char*>(usage),
                               kind,
                               code,
                               on_option};
        spank_option_register(spank, &option);
    };
    add("moor-iface", "LIST", required_value, iface_option,
        "Network interfaces that Moor MPI may use: ib0, mlx5_0:1, ib*, 10.2.0.0/16, ^eno*.");
    add("moor-provider", "LIST", required_value, provider_option,
        "libfabric providers that Moor MPI may use: verbs, efa, tcp, ^psm3.");
    add("moor-explain", "text|json", optional_value, explain_option,
        "Show which network Moor MPI chose, and why.");
}

rpc::NetworkOptions network_options(int count, char** arguments)
{
    rpc::NetworkOptions options = given_options();
    options.plugstack_arguments.assign(arguments, arguments + count);
    return options;
}

} // namespace moor::plugin
