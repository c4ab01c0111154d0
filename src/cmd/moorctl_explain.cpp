#include "cmd/moorctl_explain.hpp"

#include "agent/dry_run.hpp"
#include "cmd/moorctl_options.hpp"
#include "diagnose/explain.hpp"
#include "diagnose/probe_failure.hpp"
#include "doctor/capture_file.hpp"
#include "os/descriptor.hpp"
#include "planner/make_record.hpp"
#include "survey/slurm_conf.hpp"
#include "util/error.hpp"
#include "util/log.hpp"

#include <fcntl.h>

namespace moor::cmd {
namespace {

constexpr const char* explain_help = R"(Usage: moorctl explain [OPTION]...
Shows which network a job of several nodes would take on this one, and why the others lose.
It reads the same settings as a job does, and opens an endpoint, but sends nothing.

  --iface=LIST      as srun's --moor-iface
  --provider=LIST   as srun's --moor-provider
  --site=ARGUMENTS  the plugin's arguments, in place of plugstack.conf's: --site='deny=eno1 bind=yes'
  --json            print JSON instead of a table
  --from=FILE       choose again for the nodes in a JSON report, from a job or from this
                    command, or in a capture of doctor's; - is standard input. Any of the first
                    three options replaces all the settings that the file holds.
  -h, --help        show this and exit

The exit status is 0 if there is a network, 1 if there is none, and 2 for any other trouble.
)";

// A report takes about 3 KiB for each node, and 70 bytes for each rank.
constexpr Bytes max_report_size = 256 * MiB;

struct ExplainOptions {
    plan::PolicySources sources;
    std::optional<std::string> report;
    bool json = false;
    bool help = false;
};

constexpr option explain_options[] = {
    {"iface", required_argument, nullptr, 'i'},
    {"provider", required_argument, nullptr, 'p'},
    {"site", required_argument, nullptr, 's'},
    {"from", required_argument, nullptr, 'f'},
    {"json", no_argument, nullptr, 'j'},
    {"help", no_argument, nullptr, 'h'},
    {},
};

ExplainOptions read_explain_options(int argc, char** argv)
{
    ExplainOptions options;
    read_options(argc, argv, explain_options, [&](int code) {
        switch (code) {
        case 'i':
        case 'p':
        case 's':
            read_policy_option(code, options.sources);
            break;
        case 'f':
            options.report = optarg;
            break;
        case 'j':
            options.json = true;
            break;
        default:
            options.help = true;
        }
    });
    if (options.sources.site.empty() && !options.report) {
        options.sources.site = survey::read_slurm_setup().plugin_arguments;
    }
    return options;
}

std::string read_report_file(const std::string& path)
{
    const os::Descriptor file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
    std::string text;
    char block[64 * KiB];
    ssize_t length = -1;
    while (file && (length = read(file.get(), block, sizeof block)) > 0) {
        text.append(block, length);
        if (std::ssize(text) > max_report_size) {
            fail("it is larger than {} MiB", max_report_size / MiB);
        }
    }
    if (length < 0) {
        fail_system("it cannot be read");
    }
    return text;
}

planner::NetworkChoice choose_from_report(const std::string& path, const plan::PolicySources& sources)
{
    try {
        plan::Job job = doctor::read_saved_job(read_report_file(path));
        if (sources.iface || sources.provider || !sources.site.empty()) {
            const bool shared_memory = job.policy.shared_memory;
            job.policy = plan::read_policy(sources);
            job.policy.shared_memory = shared_memory;
            for (plan::NodeRecord& node : job.nodes) {
                planner::apply_policy(node, job.policy);
            }
        }
        return planner::NetworkChoice(std::move(job));
    } catch (const Error& error) {
        fail("cannot use the report {}: {}", path == "-" ? "on standard input" : path, error.what());
    }
}

} // namespace

int run_explain(int argc, char** argv)
{
    const ExplainOptions options = read_explain_options(argc, argv);
    if (options.help) {
        fmt::print("{}", explain_help);
        return 0;
    }
    const planner::NetworkChoice choice = options.report
                                              ? choose_from_report(*options.report, options.sources)
                                              : agent::dry_run_choice(options.sources);
    const bool failed = choice.state() == planner::NetworkChoice::State::failed;
    fmt::print("{}\n", options.json ? diagnose::explain_json(choice) : diagnose::explain_text(choice));
    std::fflush(stdout);

    std::ranges::for_each(choice.job().policy.warnings, report);
    if (const std::string message =
            failed ? diagnose::failure_message(choice) : diagnose::fallback_warning(choice);
        !message.empty()) {
        report(message);
    }
    return failed ? 1 : 0;
}

} // namespace moor::cmd
