// The table of mpiexec's options. Both the parser and --help are driven by it.
#pragma once

#include <span>
#include <string>

namespace moor::mpiexec {

// Where an option has two forms, the `own_` one applies to one program, and the other to the whole job.
enum class OptionCode {
    ranks,
    own_hosts,
    hosts,
    host_file,
    per_host,
    map_by,
    bind_to,
    oversubscribe,
    universe,
    own_variable,
    variable,
    export_one,
    export_list,
    export_all,
    export_none,
    own_export_list,
    own_export_none,
    component,
    iface,
    error_handler,
    memory_kinds,
    own_folder,
    folder,
    config_file,
    launch_method,
    launch_program,
    labels,
    timeout,
    verbose,
    ignored,
    help,
    version,
};

struct OptionSpec {
    OptionCode code;
    const char* names; // separated by spaces
    const char* value; // as --help shows it; empty if the option takes none
    const char* help;
};

std::span<const OptionSpec> option_table();

std::string help_text();

} // namespace moor::mpiexec
