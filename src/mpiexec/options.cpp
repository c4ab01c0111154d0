#include "mpiexec/options.hpp"

#include "hosts/binding_options.hpp"
#include "hosts/text_file.hpp"
#include "mpiexec/option_table.hpp"
#include "util/error.hpp"
#include "util/parse_values.hpp"
#include "util/settings.hpp"
#include "util/spelling.hpp"
#include "util/strings.hpp"

#include <getopt.h>

namespace moor::mpiexec {
namespace {

using Arguments = std::span<const std::string>;

// Environment variables that stand for options. The command line overrides them, and a later row overrides an
// earlier one.
constexpr std::pair<const char*, OptionCode> option_variables[] = {
    {"I_MPI_JOB_TIMEOUT", OptionCode::timeout},
    {"MPIEXEC_TIMEOUT", OptionCode::timeout},
    {"MPIEXEC_UNIVERSE_SIZE", OptionCode::universe},
    {"I_MPI_HYDRA_BOOTSTRAP_EXEC", OptionCode::launch_program},
    {"HYDRA_LAUNCHER_EXEC", OptionCode::launch_program},
};

LaunchMethod read_launch_method(std::string_view text)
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
        for (const OptionSpec& spec : option_table()) {
            for (const std::string& name : split(spec.names, " ")) {
                names_.push_back(name);
                specs_.push_back(&spec);
            }
        }
        for (std::size_t index = 0; index < names_.size(); index++) {
            const int argument = *specs_[index]->value != '\0' ? required_argument : no_argument;
            table_.push_back({names_[index].c_str(), argument, nullptr, 0});
        }
        table_.push_back({});
        read_variables();
    }

    void read(Arguments words);
    Options finish();

private:
    void read_variables();
    void check_finished() const;
    void read_option(Arguments& words);
    void read_config_file(const std::string& path);
    void apply(OptionCode code, const std::string& value);
    void export_variable(const std::string& name, os::Environment& variables) const;

    const os::Environment& environment_;
    std::vector<std::string> names_;
    std::vector<const OptionSpec*> specs_; // parallel to names_
    std::vector<option> table_;

    Options options_;
    AppContext app_;
    bool has_per_app_export_ = false;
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

void OptionReader::read(Arguments words)
{
    while (!words.empty() && options_.action == Options::Action::run) {
        if (words[0] == ":") {
            check_finished();
            words = words.subspan(1);
        } else if (words[0].starts_with('-') && words[0] != "--") {
            read_option(words);
        } else {
            const auto end = std::ranges::find(words, ":");
            app_.program.arguments.assign(words.begin() + (words[0] == "--" ? 1 : 0), end);
            if (!app_.program.arguments.empty()) {
                options_.apps.push_back(std::exchange(app_, {}));
            }
            words = {end, words.end()};
        }
    }
}

// Abbreviations are refused, because a future option could make them ambiguous.
void OptionReader::read_option(Arguments& words)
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
    if (specs_[index]->value == std::string_view("NAME VALUE") && value.find('=') == std::string::npos) {
        if (words.empty()) {
            fail("{} needs a name and a value\n  try: {} {} VALUE", typed, typed, value);
        }
        value += "=" + words[0];
        words = words.subspan(1);
    }
    apply(specs_[index]->code, value);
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
    if (options_.apps.empty()) {
        fail("{} names no program", path);
    }
    is_in_file_ = false;
}

// Global options may appear without a program. A program's own options may not, since they would silently
// apply to the next program.
void OptionReader::check_finished() const
{
    const rpc::Program& program = app_.program;
    if (program.ranks != 0 || !program.variables.empty() || !program.folder.empty() ||
        !app_.own_hosts.empty()) {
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

void OptionReader::apply(OptionCode code, const std::string& value)
{
    rpc::Program& program = app_.program;
    switch (code) {
    case OptionCode::ranks:
        program.ranks = hosts::parse_count(value, "the number of ranks", hosts::max_ranks);
        break;
    case OptionCode::own_hosts:
        std::ranges::move(hosts::parse_host_list(value), std::back_inserter(app_.own_hosts));
        break;
    case OptionCode::hosts:
        app_.hosts = hosts::parse_host_list(value);
        break;
    case OptionCode::host_file:
        app_.hosts = hosts::parse_host_file(hosts::read_text_file(value), value);
        break;
    case OptionCode::per_host:
        app_.per_host = hosts::parse_count(value, "the number of ranks on a host", hosts::max_ranks_per_host);
        break;
    case OptionCode::map_by:
        return hosts::read_map_by(value, options_, app_);
    case OptionCode::bind_to:
        return hosts::read_bind_to(value, options_);
    case OptionCode::oversubscribe:
        options_.oversubscribes = true;
        break;
    case OptionCode::universe:
        options_.universe = read_universe(value);
        break;
    case OptionCode::own_variable:
        return export_variable(value, program.variables);
    case OptionCode::variable:
        return export_variable(value, options_.variables);
    case OptionCode::export_one:
        return export_variable(value, options_.apps.empty() ? options_.variables : program.variables);
    case OptionCode::own_export_list:
    case OptionCode::own_export_none:
        has_per_app_export_ = true;
        return apply(code == OptionCode::own_export_list ? OptionCode::export_list : OptionCode::export_none,
                     value);
    case OptionCode::export_list:
        for (const std::string& name : split(value, ",")) {
            export_variable(name, options_.variables);
        }
        [[fallthrough]];
    case OptionCode::export_all:
    case OptionCode::export_none:
        options_.exports_all = code == OptionCode::export_all;
        break;
    case OptionCode::component:
        return options_.variables.push_back("OMPI_MCA_" + value);
    case OptionCode::iface:
        return os::set_variable(options_.variables, settings::iface.name, value);
    case OptionCode::error_handler:
        return os::set_variable(options_.variables, settings::initial_errhandler.name, value);
    case OptionCode::memory_kinds:
        return os::set_variable(options_.variables, settings::memory_alloc_kinds.name, value);
    case OptionCode::own_folder:
    case OptionCode::folder:
        (code == OptionCode::folder ? options_.folder : program.folder) = value;
        break;
    case OptionCode::config_file:
        return read_config_file(value);
    case OptionCode::launch_method:
        options_.launch_method = read_launch_method(value);
        break;
    case OptionCode::launch_program:
        options_.launch_program = value;
        break;
    case OptionCode::labels:
    case OptionCode::verbose:
        (code == OptionCode::labels ? options_.labels : options_.is_verbose) = true;
        break;
    case OptionCode::timeout:
        options_.timeout = read_timeout(value);
        break;
    case OptionCode::help:
    case OptionCode::version:
        options_.action =
            code == OptionCode::help ? Options::Action::show_help : Options::Action::show_version;
        break;
    case OptionCode::ignored:
        break;
    }
}

Options OptionReader::finish()
{
    if (options_.action != Options::Action::run) {
        return std::move(options_);
    }
    check_finished();
    if (options_.apps.empty()) {
        fail("mpiexec needs a program to run\n  try: mpiexec -n 2 ./a.out");
    }
    if (has_per_app_export_ && options_.apps.size() > 1) {
        fail("-envlist and -envnone cannot hold for just one of several programs\n"
             "  try: -genvlist or -genvnone for all, and -env for what each needs");
    }
    AppContext& first = options_.apps.front(); // global options may follow -configfile
    first.hosts = app_.hosts.empty() ? first.hosts : app_.hosts;
    first.per_host = app_.per_host == 0 ? first.per_host : app_.per_host;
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

} // namespace moor::mpiexec
