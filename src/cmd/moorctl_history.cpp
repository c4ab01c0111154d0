#include "cmd/moorctl_history.hpp"

#include "cmd/child_output.hpp"
#include "cmd/moorctl_options.hpp"
#include "history/reports.hpp"
#include "history/times.hpp"
#include "os/process.hpp"
#include "os/system_log.hpp"
#include "util/error.hpp"
#include "util/log.hpp"
#include "util/strings.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <ctime>

namespace moor::cmd {
namespace {

constexpr const char* history_help = R"(Usage: moorctl history [OPTION]... [FILE]...
Ranks cables, ports and nodes by the jobs that they hurt, and lists the steps that fell back, changed
rails or were ended by the network. It reads this machine's journal, or else each FILE of syslog lines.
The FILE - is standard input, as in: zcat -f /var/log/syslog* | moorctl history -

  --since=TIME  leave out what is older: an age such as 90m, 12h, 7d or 2w, or a local time
                such as 2027-01-31 or '2027-01-31 14:30'
  --until=TIME  leave out what happened at that time or later
  --all         show all rows of each table, and not only ten
  --json        print one line of JSON, with all rows
  --prometheus  print the counts in Prometheus's text format
  -h, --help    show this and exit

The exit status is 0 if the logs could be read, whatever they hold, and otherwise 2.
)";

constexpr option history_options[] = {
    {"since", required_argument, nullptr, 's'},
    {"until", required_argument, nullptr, 'u'},
    {"all", no_argument, nullptr, 'a'},
    {"json", no_argument, nullptr, 'j'},
    {"prometheus", no_argument, nullptr, 'p'},
    {"help", no_argument, nullptr, 'h'},
    {},
};

constexpr std::size_t default_rows = 10;
constexpr auto journal_timeout = std::chrono::minutes(10);

// Far longer than any record. It bounds the memory for a file that has no line ends.
constexpr std::size_t max_log_line = std::size_t{1} << 16;

struct HistoryOptions {
    history::Window window;
    std::vector<std::string> files;
    bool all = false;
    bool json = false;
    bool prometheus = false;
    bool help = false;
};

std::uint64_t read_time_option(std::string_view name)
{
    const std::optional<std::uint64_t> time = history::parse_time(optarg, std::time(nullptr));
    if (!time) {
        fail("{0}={1} is not a time\n  try: {0}=7d, {0}=12h, {0}=2027-01-31 or {0}='2027-01-31 14:30'", name,
             optarg);
    }
    return *time;
}

HistoryOptions read_history_options(int argc, char** argv)
{
    HistoryOptions options;
    const auto on_option = [&](int code) {
        if (code == 's') {
            options.window.since = read_time_option("--since");
        } else if (code == 'u') {
            options.window.until = read_time_option("--until");
        }
        options.all = options.all || code == 'a';
        options.json = options.json || code == 'j';
        options.prometheus = options.prometheus || code == 'p';
        options.help = options.help || code == 'h';
    };
    options.files = read_options_and_operands(argc, argv, history_options, on_option);
    if (options.json && options.prometheus) {
        fail("moorctl history prints one form at a time\n  try: only one of --json and --prometheus");
    }
    if (options.window.since >= options.window.until) {
        fail("--since is not earlier than --until, so nothing lies between them\n  try: --since=7d "
             "--until=1d");
    }
    return options;
}

// Gives the ledger whole lines of a text that comes in pieces.
class LineFeeder {
public:
    explicit LineFeeder(history::Ledger& ledger) : ledger_(ledger) {}

    void add(std::string_view piece)
    {
        for (std::size_t end = 0; (end = piece.find('\n')) != std::string_view::npos;
             piece.remove_prefix(end + 1)) {
            keep(piece.substr(0, end));
            end_line();
        }
        keep(piece);
    }

    void end_line()
    {
        ledger_.add_line(line_);
        line_.clear();
    }

private:
    void keep(std::string_view part) { line_ += part.substr(0, max_log_line - line_.size()); }

    history::Ledger& ledger_;
    std::string line_;
};

// Such a file would otherwise pass for a log of a healthy cluster.
void refuse_binary_log(std::string_view start, const std::string& name)
{
    constexpr std::pair<std::string_view, const char*> formats[] = {{"\x1f\x8b", "zcat -f"},
                                                                    {"\xfd"
                                                                     "7zXZ",
                                                                     "xzcat"},
                                                                    {"\x28\xb5\x2f\xfd", "zstdcat"},
                                                                    {"BZh9", "bzcat"},
                                                                    {"LPKSHHRH", "journalctl --file"}};
    for (const auto& [magic, reader] : formats) {
        if (start.starts_with(magic)) {
            fail("{} is not plain text\n  try: {} FILE | moorctl history -", name, reader);
        }
    }
}

std::string name_of_log(const std::string& path)
{
    return path == "-" ? "standard input" : path;
}

void read_log_file(const std::string& path, history::Ledger& ledger)
{
    const os::Descriptor file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file) {
        fail_system("cannot open {}", name_of_log(path));
    }
    LineFeeder feeder(ledger);
    std::vector<char> block(max_log_line);
    bool is_first = true;
    while (const ssize_t size = read(file.get(), block.data(), block.size())) {
        if (size < 0) {
            fail_system("cannot read {}", name_of_log(path));
        }
        const std::string_view piece(block.data(), size);
        if (std::exchange(is_first, false)) {
            refuse_binary_log(piece, name_of_log(path));
        }
        feeder.add(piece);
    }
    feeder.end_line();
}

[[noreturn]] void give_up_on_journal(std::string_view reason)
{
    fail("cannot read the journal: {}\n  try: name the log's files, as in moorctl history /var/log/messages",
         reason);
}

// --merge adds the journals that other machines have sent here.
void run_journalctl(std::vector<std::string> words, const std::function<void(std::string_view)>& on_output)
{
    words.insert(words.begin(), {"journalctl", "--merge", "--no-pager"});
    if (const int wait_status = run_child({words, os::own_environment(), journal_timeout}, on_output);
        wait_status != 0) {
        give_up_on_journal("journalctl " + os::describe_wait_status(wait_status));
    }
}

// Standard input is never read unasked, because it is a pipe under ssh and cron too.
void read_journal(const history::Window& window, history::Ledger& ledger)
{
    if (int waiting = 0;
        isatty(STDIN_FILENO) == 0 && ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting > 0) {
        report("reading the journal, and not standard input\n  try: moorctl history -");
    }
    // journalctl succeeds where there is no journal, which would pass for a healthy cluster.
    bool has_entries = false;
    run_journalctl({"--lines=1", "--quiet"}, [&](std::string_view) { has_entries = true; });
    if (!has_entries) {
        give_up_on_journal("it has no entry that this user may read");
    }
    // With --output=cat, journalctl would not warn a user who sees only their own entries.
    std::vector<std::string> words = {fmt::format("--identifier={}", os::syslog_tag), "--output=short",
                                      "--all"};
    if (window.since > 0) {
        words.push_back(fmt::format("--since=@{}", window.since));
    }
    LineFeeder feeder(ledger);
    run_journalctl(words, [&](std::string_view piece) { feeder.add(piece); });
    feeder.end_line();
}

} // namespace

int run_history(int argc, char** argv)
{
    const HistoryOptions options = read_history_options(argc, argv);
    if (options.help) {
        fmt::print("{}", history_help);
        return 0;
    }
    history::Ledger ledger(options.window);
    if (options.files.empty()) {
        read_journal(options.window, ledger);
    }
    for (const std::string& path : options.files) {
        read_log_file(path, ledger);
    }
    const history::History found = ledger.take_history();
    if (options.json || options.prometheus) {
        fmt::print("{}", options.json ? history::history_json(found) : history::history_prometheus(found));
        return 0;
    }
    const std::string source = options.files.empty()       ? "the journal"
                               : options.files.size() == 1 ? name_of_log(options.files[0])
                                                           : quantity(options.files.size(), "file");
    fmt::print("{}", history::history_text(found, source, options.all ? SIZE_MAX : default_rows));
    if (found.skipped_lines > 0) {
        fmt::print(
            "\nskipped {} of Moor's with no whole record: cut short, malformed, or from another release\n",
            quantity(found.skipped_lines, "line"));
    }
    return 0;
}

} // namespace moor::cmd
