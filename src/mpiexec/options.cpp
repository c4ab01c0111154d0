#include "mpiexec/options.hpp"

#include "hosts/binding_options.hpp"
#include "hosts/text_file.hpp"
#include "util/error.hpp"
#include "util/settings.hpp"
#include "util/spelling.hpp"
#include "util/strings.hpp"
#include "util/text.hpp"

#include <getopt.h>

namespace moor::mpiexec {
namespace {

using Words = std::span<const std::string>;

enum class Code {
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
    own_folder,
    folder,
    config_file,
    carrier,
    carrier_program,
    labels,
    timeout,
    verbose,
    ignored,
    help,
    version,
};

struct Flag {
    Code code;
    const char* names; // separated by spaces
    const char* value; // empty if it takes none
    const char* help;
};

constexpr Flag flags[] = {
    {Code::ranks, "n np", "N", "start N ranks (default: one for each slot)"},
    {Code::own_hosts, "host H", "LIST", "this program's hosts: a,b:4,n[01-05]"},
    {Code::hosts, "hosts", "LIST", "the job's hosts"},
    {Code::host_file, "f hostfile machinefile", "FILE", "the same, from a file"},
    {Code::per_host, "ppn perhost npernode N", "N", "give every host N slots"},
    {Code::map_by, "map-by", "HOW", "slot, node, socket, numa, ppr:N:node; add :PE=N"},
    {Code::bind_to, "bind-to", "WHAT", "none, hwthread, core, numa or socket"},
    {Code::oversubscribe, "oversubscribe", "", "go beyond a host file's max_slots"},
    {Code::universe, "usize", "N", "set MPI_UNIVERSE_SIZE"},
    {Code::own_variable, "env", "NAME VALUE", "set a variable for this program"},
    {Code::variable, "genv", "NAME VALUE", "set a variable for all programs"},
    {Code::export_one, "x", "NAME[=VALUE]", "pass on a variable, or set it"},
    {Code::export_list, "genvlist", "A,B", "pass on only these variables"},
    {Code::own_export_list, "envlist", "A,B", "the same, in a job of one program"},
    {Code::export_all, "genvall envall", "", "pass on all variables (the default)"},
    {Code::export_none, "genvnone", "", "pass on only the basic variables"},
    {Code::own_export_none, "envnone", "", "the same, in a job of one program"},
    {Code::component, "mca", "NAME VALUE", "set OMPI_MCA_NAME"},
    {Code::iface, "iface", "LIST", "set MOOR_IFACE"},
    {Code::error_handler, "initial-errhandler", "NAME", "set MOOR_INITIAL_ERRHANDLER"},
    {Code::own_folder, "wdir wd", "FOLDER", "this program's working folder"},
    {Code::folder, "gwdir", "FOLDER", "the working folder of all programs"},
    {Code::config_file, "configfile app", "FILE", "read options and programs, one on each line"},
    {Code::carrier, "launcher bootstrap", "NAME", "reach other hosts by ssh or by slurm"},
    {Code::carrier_program, "launcher-exec bootstrap-exec", "PATH", "run this in place of ssh or srun"},
    {Code::labels, "l prepend-rank tag-output", "", "start each line of output with [RANK]"},
    {Code::timeout, "timeout", "SECONDS", "end the job after that long"},
    {Code::verbose, "v verbose", "", "show the ranks' places and the choice of network"},
    {Code::ignored, "allow-run-as-root", "", "accepted; Moor has no such check"},
    {Code::help, "h help", "", "show this and exit"},
    {Code::version, "V version", "", "show the version and exit"},
};

// The variables that stand for options. The command line wins, and then the last of these.
constexpr std::pair<const char*, Code> option_variables[] = {
    {"I_MPI_JOB_TIMEOUT", Code::timeout},           {"MPIEXEC_TIMEOUT", Code::timeout},
    {"MPIEXEC_UNIVERSE_SIZE", Code::universe},      {"I_MPI_HYDRA_BOOTSTRAP_EXEC", Code::carrier_program},
    {"HYDRA_LAUNCHER_EXEC", Code::carrier_program},
};

LaunchMethod read_carrier(std::string_view text)
{
    const std::string word = lowercase(trim(text));
    if (word != "ssh" && word != "slurm") {
        fail("-launcher takes ssh or slurm, not '{}'\n  try: -launcher-exec, for a program like ssh", text);
    }
    return word == "ssh" ? LaunchMethod::ssh : LaunchMethod::slurm;
}

int read_timeout(std::string_view text)
{
    const auto seconds = parse_integer(text);
    if (!seconds || *seconds > INT32_MAX) {
        fail("the timeout must be a whole number of seconds, not '{}'", text);
    }
    return std::max<std::int64_t>(0, *seconds);
}

Rank read_universe(std::string_view text)
{
    const std::string word = lowercase(trim(text));
    return word == "system"     ? 0
           : word == "infinite" ? INT32_MAX
                                : hosts::parse_count(text, "the size of the universe", INT32_MAX);
}

std::string checked_entry(std::string entry)
{
    if (entry.starts_with('=')) {
        fail("the variable in '{}' has no name", entry);
    }
    return entry;
}

class OptionReader {
public:
    explicit OptionReader(const os::Environment& environment) : environment_(environment)
    {
        for (const Flag& flag : flags) {
            for (const std::string& name : split(flag.names, " ")) {
                names_.push_back(name);
                flags_.push_back(&flag);
            }
        }
        for (std::size_t index = 0; index < names_.size(); index++) {
            const int argument = *flags_[index]->value != '\0' ? required_argument : no_argument;
            table_.push_back({names_[index].c_str(), argument, nullptr, 0});
        }
        table_.push_back({});
        read_variables();
    }

    void read(Words words);
    Options finish();

private:
    void read_variables();
    void check_finished() const;
    void read_option(Words& words);
    void read_config_file(const std::string& path);
    void apply(Code code, const std::string& value);
    void export_variable(const std::string& name, os::Environment& variables) const;

    const os::Environment& environment_;
    std::vector<std::string> names_;
    std::vector<const Flag*> flags_; // of the names
    std::vector<option> table_;

    Options options_;
    AppContext segment_;
    bool limits_one_program_ = false;
    bool is_in_file_ = false;
};

void OptionReader::read_variables()
{
    for (const auto& [name, code] : option_variables) {
        const std::string value = os::get_variable(environment_, name).value_or("");
        try {
            if (!trim(value).empty()) {
                apply(code, value);
            }
        } catch (const Error& error) {
            fail("{}: {}", name, error.what());
        }
    }
}

void OptionReader::read(Words words)
{
    while (!words.empty() && options_.action == Options::Action::run) {
        if (words[0] == ":") {
            check_finished();
            words = words.subspan(1);
        } else if (words[0].starts_with('-') && words[0] != "--") {
            read_option(words);
        } else {
            const auto end = std::ranges::find(words, ":");
            segment_.program.arguments.assign(words.begin() + (words[0] == "--" ? 1 : 0), end);
            if (!segment_.program.arguments.empty()) {
                options_.segments.push_back(std::exchange(segment_, {}));
            }
            words = {end, words.end()};
        }
    }
}

// No abbreviation is taken, since a later option could make it ambiguous.
void OptionReader::read_option(Words& words)
{
    const std::string typed = words[0].substr(0, words[0].find('='));
    const std::string name = typed.substr(typed.starts_with("--") ? 2 : 1);
    if (std::ranges::find(names_, name) == names_.end()) {
        const std::string meant = closest_match(name, names_);
        fail("mpiexec has no option {}\n  try: {}", typed, meant.empty() ? "mpiexec --help" : "-" + meant);
    }
    const std::vector<std::string> next = {"mpiexec", words[0], words.size() > 1 ? words[1] : ""};
    int index = 0;
    opterr = 0;
    optind = 0;
    const int result = getopt_long_only(words.size() > 1 ? 3 : 2, os::to_c_strings(next).data(),
                                        "+:", table_.data(), &index);
    if (result != 0) {
        fail("{} {}\n  try: mpiexec --help", typed, result == ':' ? "needs a value" : "takes no value");
    }
    words = words.subspan(optind - 1);

    std::string value = optarg != nullptr ? optarg : "";
    if (flags_[index]->value == std::string_view("NAME VALUE") && value.find('=') == std::string::npos) {
        if (words.empty()) {
            fail("{} needs a name and a value\n  try: {} {} VALUE", typed, typed, value);
        }
        value += "=" + words[0];
        words = words.subspan(1);
    }
    apply(flags_[index]->code, value);
}

void OptionReader::read_config_file(const std::string& path)
{
    if (std::exchange(is_in_file_, true)) {
        fail("a config file cannot name another");
    }
    std::string whole;
    hosts::for_each_line(hosts::read_text_file(path), path, [&](std::string_view line) {
        line = trim(line);
        const std::size_t backslashes = line.size() - (line.find_last_not_of('\\') + 1);
        if (backslashes % 2 == 1 && !line.starts_with('#')) {
            whole += line.substr(0, line.size() - 1);
        } else {
            const std::vector<std::string> words = hosts::split_words(std::exchange(whole, {}).append(line));
            read(words);
            if (!words.empty()) {
                check_finished();
            }
        }
    });
    if (!whole.empty()) {
        fail("{} ends with a backslash, and no line continues it", path);
    }
    if (options_.segments.empty()) {
        fail("{} names no program", path);
    }
    is_in_file_ = false;
}

// The job's options may stand apart, but a program's own would pass to the next one unnoticed.
void OptionReader::check_finished() const
{
    const rpc::Program& program = segment_.program;
    if (program.ranks != 0 || !program.variables.empty() || !program.folder.empty() ||
        !segment_.own_hosts.empty()) {
        fail("mpiexec needs a program after -n, -host, -env or -wdir\n  try: mpiexec -n 2 ./a.out");
    }
}

void OptionReader::export_variable(const std::string& name, os::Environment& variables) const
{
    if (name.find('=') != std::string::npos) {
        variables.push_back(checked_entry(name));
    } else if (const auto value = os::get_variable(environment_, name)) {
        variables.push_back(name + "=" + *value);
    }
}

void OptionReader::apply(Code code, const std::string& value)
{
    rpc::Program& program = segment_.program;
    switch (code) {
    case Code::ranks:
        program.ranks = hosts::parse_count(value, "the number of ranks", hosts::max_ranks);
        break;
    case Code::own_hosts:
        std::ranges::move(hosts::parse_host_list(value), std::back_inserter(segment_.own_hosts));
        break;
    case Code::hosts:
        segment_.hosts = hosts::parse_host_list(value);
        break;
    case Code::host_file:
        segment_.hosts = hosts::parse_host_file(hosts::read_text_file(value), value);
        break;
    case Code::per_host:
        segment_.per_host =
            hosts::parse_count(value, "the number of ranks on a host", hosts::max_ranks_per_host);
        break;
    case Code::map_by:
        return hosts::read_map_by(value, options_, segment_);
    case Code::bind_to:
        return hosts::read_bind_to(value, options_);
    case Code::oversubscribe:
        options_.oversubscribes = true;
        break;
    case Code::universe:
        options_.universe = read_universe(value);
        break;
    case Code::own_variable:
        return export_variable(value, program.variables);
    case Code::variable:
        return export_variable(value, options_.variables);
    case Code::export_one:
        return export_variable(value, options_.segments.empty() ? options_.variables : program.variables);
    case Code::own_export_list:
    case Code::own_export_none:
        limits_one_program_ = true;
        return apply(code == Code::own_export_list ? Code::export_list : Code::export_none, value);
    case Code::export_list:
        for (const std::string& name : split(value, ",")) {
            export_variable(name, options_.variables);
        }
        [[fallthrough]];
    case Code::export_all:
    case Code::export_none:
        options_.exports_all = code == Code::export_all;
        break;
    case Code::component:
        return options_.variables.push_back("OMPI_MCA_" + value);
    case Code::iface:
        return os::set_variable(options_.variables, settings::iface.name, value);
    case Code::error_handler:
        return os::set_variable(options_.variables, settings::initial_errhandler.name, value);
    case Code::own_folder:
    case Code::folder:
        (code == Code::folder ? options_.folder : program.folder) = value;
        break;
    case Code::config_file:
        return read_config_file(value);
    case Code::carrier:
        options_.carrier = read_carrier(value);
        break;
    case Code::carrier_program:
        options_.carrier_program = value;
        break;
    case Code::labels:
    case Code::verbose:
        (code == Code::labels ? options_.labels : options_.is_verbose) = true;
        break;
    case Code::timeout:
        options_.timeout = read_timeout(value);
        break;
    case Code::help:
    case Code::version:
        options_.action = code == Code::help ? Options::Action::show_help : Options::Action::show_version;
        break;
    case Code::ignored:
        break;
    }
}

Options OptionReader::finish()
{
    if (options_.action != Options::Action::run) {
        return std::move(options_);
    }
    check_finished();
    if (options_.segments.empty()) {
        fail("mpiexec needs a program to run\n  try: mpiexec -n 2 ./a.out");
    }
    if (limits_one_program_ && options_.segments.size() > 1) {
        fail("-envlist and -envnone cannot hold for just one of several programs\n"
             "  try: -genvlist or -genvnone for all, and -env for what each needs");
    }
    AppContext& first = options_.segments.front(); // the job's options may follow -configfile
    first.hosts = segment_.hosts.empty() ? first.hosts : segment_.hosts;
    first.per_host = segment_.per_host == 0 ? first.per_host : segment_.per_host;
    if (options_.is_verbose && !os::get_variable(environment_, settings::explain.name)) {
        options_.variables.insert(options_.variables.begin(), fmt::format("{}=on", settings::explain.name));
    }
    return std::move(options_);
}

} // namespace

Options read_options(const std::vector<std::string>& words, const os::Environment& environment)
{
    OptionReader reader(environment);
    reader.read(words);
    return reader.finish();
}

std::string help_text()
{
    std::vector<std::vector<std::string>> rows;
    for (const Flag& flag : flags) {
        rows.push_back({fmt::format("-{} {}", join(split(flag.names, " "), ", -"), flag.value), flag.help});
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
