#include "mpiexec/option_table.hpp"

#include "util/strings.hpp"

#include <fmt/core.h>

#include <vector>

namespace moor::mpiexec {
namespace {

constexpr OptionSpec option_specs[] = {
    {OptionCode::ranks, "n np", "N", "start N ranks (default: one for each slot)"},
    {OptionCode::own_hosts, "host H", "LIST", "this program's hosts: a,b:4,n[01-05]"},
    {OptionCode::hosts, "hosts", "LIST", "the job's hosts"},
    {OptionCode::host_file, "f hostfile machinefile", "FILE", "the same, from a file"},
    {OptionCode::per_host, "ppn perhost npernode N", "N", "give every host N slots"},
    {OptionCode::map_by, "map-by", "HOW", "slot, node, socket, numa, ppr:N:node; add :PE=N"},
    {OptionCode::bind_to, "bind-to", "WHAT", "none, hwthread, core, numa or socket"},
    {OptionCode::oversubscribe, "oversubscribe", "", "go beyond a host file's max_slots"},
    {OptionCode::universe, "usize", "N", "set MPI_UNIVERSE_SIZE"},
    {OptionCode::own_variable, "env", "NAME VALUE", "set a variable for this program"},
    {OptionCode::variable, "genv", "NAME VALUE", "set a variable for all programs"},
    {OptionCode::export_one, "x", "NAME[=VALUE]", "pass on a variable, or set it"},
    {OptionCode::export_list, "genvlist", "A,B", "pass on only these variables"},
    {OptionCode::own_export_list, "envlist", "A,B", "the same, in a job of one program"},
    {OptionCode::export_all, "genvall envall", "", "pass on all variables (the default)"},
    {OptionCode::export_none, "genvnone", "", "pass on only the basic variables"},
    {OptionCode::own_export_none, "envnone", "", "the same, in a job of one program"},
    {OptionCode::component, "mca", "NAME VALUE", "set OMPI_MCA_NAME"},
    {OptionCode::iface, "iface", "LIST", "set MOOR_IFACE"},
    {OptionCode::error_handler, "initial-errhandler", "NAME", "set MOOR_INITIAL_ERRHANDLER"},
    {OptionCode::memory_kinds, "memory-alloc-kinds", "LIST", "set MOOR_MEMORY_ALLOC_KINDS"},
    {OptionCode::own_folder, "wdir wd", "FOLDER", "this program's working folder"},
    {OptionCode::folder, "gwdir", "FOLDER", "the working folder of all programs"},
    {OptionCode::config_file, "configfile app", "FILE", "read options and programs, one on each line"},
    {OptionCode::launch_method, "launcher bootstrap", "NAME", "reach other hosts by ssh or by slurm"},
    {OptionCode::launch_program, "launcher-exec bootstrap-exec", "PATH", "run this in place of ssh or srun"},
    {OptionCode::labels, "l prepend-rank tag-output", "", "start each line of output with [RANK]"},
    {OptionCode::timeout, "timeout", "SECONDS", "end the job after that long"},
    {OptionCode::verbose, "v verbose", "", "show the ranks' places and the choice of network"},
    {OptionCode::ignored, "allow-run-as-root", "", "accepted; Moor has no such check"},
    {OptionCode::help, "h help", "", "show this and exit"},
    {OptionCode::version, "V version", "", "show the version and exit"},
};

} // namespace

std::span<const OptionSpec> option_table()
{
    return option_specs;
}

std::string help_text()
{
    std::vector<std::vector<std::string>> rows;
    for (const OptionSpec& spec : option_specs) {
        rows.push_back({fmt::format("-{} {}", join(split(spec.names, " "), ", -"), spec.value), spec.help});
    }
    return fmt::format(R"(Usage: mpiexec [OPTION]... PROGRAM [ARGUMENT]... [: [OPTION]... PROGRAM ...]...
Runs the programs as one MPI job: on the hosts that are named, or else on those of the
Slurm allocation or of PBS_NODEFILE, or else here. An option takes one dash or two.
{}

By default the ranks share the cores out evenly, and are unbound if there are too few.
Standard input goes to rank 0, and signals to every rank. Ranks that catch Ctrl-C are
killed 5 s later, or by a second one.
The exit status is that of the first rank to fail. Each rank finds its number in
MOOR_RANK and the number of ranks in MOOR_RANK_COUNT, and likewise for its host in
MOOR_LOCAL_RANK and MOOR_LOCAL_COUNT. A program that was built for MPICH runs on Moor.
)",
                       tabulate(rows));
}

} // namespace moor::mpiexec
