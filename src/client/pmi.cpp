#include "client/pmi.hpp"

#include "os/host.hpp"
#include "rpc/step_config.hpp"
#include "slurm/allocation.hpp"
#include "util/error.hpp"
#include "util/log.hpp"
#include "util/parse_values.hpp"
#include "util/settings.hpp"
#include "util/strings.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

namespace moor::client {
namespace {

// Counted in polls of one second, so that time spent suspended does not count.
constexpr int seconds_for_pmi_reply = 60;

// Every launcher accepts values of this length.
constexpr std::size_t pmi_value_length = 240;
constexpr std::size_t max_pmi_reply_size = 64 * KiB;

int pmi_number(const std::optional<std::string>& text, const char* name)
{
    const auto number = parse_integer(text.value_or(""));
    if (!number || *number < 0 || *number > INT32_MAX) {
        fail("the launcher's PMI gives {} as '{}'", name, text.value_or(""));
    }
    return static_cast<int>(*number);
}

// Expands PMI_process_mapping into the node of each rank, for one repetition of its pattern.
class MappingReader {
public:
    MappingReader(std::string_view mapping, Rank size) : rest_(mapping), size_(size) {}

    // Empty if the mapping is malformed.
    std::vector<std::int64_t> read()
    {
        bool is_valid = take("(vector");
        while (is_valid && take(",")) {
            is_valid = take("[") ? read_repeated_blocks() : read_block();
        }
        return is_valid && rest_ == ")" ? nodes_ : std::vector<std::int64_t>();
    }

private:
    bool take(std::string_view text)
    {
        const bool is_next = rest_.starts_with(text);
        rest_.remove_prefix(is_next ? text.size() : 0);
        return is_next;
    }

    bool take_number(std::int64_t& number)
    {
        const std::string_view digits = rest_.substr(0, rest_.find_first_not_of("0123456789"));
        number = parse_integer(digits).value_or(-1);
        return take(digits) && number >= 0 && number <= INT32_MAX;
    }

    bool read_block()
    {
        std::int64_t first = 0;
        std::int64_t count = 1;
        std::int64_t each = 1;
        const bool is_valid = take("(") ? take_number(first) && take(",") && take_number(count) &&
                                              take(",") && take_number(each) && take(")")
                                        : take_number(first);
        for (std::int64_t index = 0; is_valid && index < count * each && std::ssize(nodes_) < size_;
             index++) {
            nodes_.push_back(first + index / each);
        }
        return is_valid;
    }

    bool read_repeated_blocks()
    {
        const std::int64_t start = std::ssize(nodes_);
        bool is_valid = read_block();
        while (is_valid && take(",")) {
            is_valid = read_block();
        }
        std::int64_t times = 0;
        if (!is_valid || !take("]x") || !take_number(times) || times == 0) {
            return false;
        }
        const std::int64_t period = std::ssize(nodes_) - start;
        while (std::ssize(nodes_) < std::min<std::int64_t>(start + period * times, size_)) {
            nodes_.push_back(nodes_[nodes_.size() - period]);
        }
        return true;
    }

    std::string_view rest_;
    Rank size_;
    std::vector<std::int64_t> nodes_;
};

} // namespace

std::vector<Rank> ranks_on_same_node(Rank rank, Rank size, std::string_view mapping)
{
    const std::vector<std::int64_t> nodes = MappingReader(mapping, size).read();
    if (nodes.empty() || rank >= size) {
        fail("the launcher's PMI gives '{}' as the nodes of {} ranks, of which this is rank {}", mapping,
             size, rank);
    }
    std::vector<Rank> ranks;
    for (Rank other = 0; other < size; other++) {
        if (nodes[other % nodes.size()] == nodes[rank % nodes.size()]) {
            ranks.push_back(other);
        }
    }
    return ranks;
}

Pmi::Pmi(const os::Environment& environment)
    : socket_(pmi_number(os::get_variable(environment, "PMI_FD"), "PMI_FD")),
      rank_(pmi_number(os::get_variable(environment, "PMI_RANK"), "PMI_RANK")),
      size_(pmi_number(os::get_variable(environment, "PMI_SIZE"), "PMI_SIZE"))
{
    request("init pmi_version=1 pmi_subversion=1");
    kvs_name_ = request("get_my_kvsname")["kvsname"];
    is_slurm_ = kvs_name_.starts_with(slurm::Allocation::from(environment).job + ".");
}

Pmi::~Pmi()
{
    try {
        request("finalize");
    } catch (const std::exception&) { // the launcher has gone
    }
}

std::vector<Rank> Pmi::local_ranks()
{
    return size_ == 1 ? std::vector{0} : ranks_on_same_node(rank_, size_, get("PMI_process_mapping"));
}

int Pmi::application()
{
    return std::max<std::int64_t>(0, parse_integer(request("get_appnum")["appnum"]).value_or(0));
}

Rank Pmi::universe()
{
    return parse_integer(request("get_universe_size")["size"]).value_or(0);
}

Encoded Pmi::broadcast(const Encoded& bytes)
{
    const auto key = [](const std::string_view& before) { return fmt::format("moor-{}", before.size()); };
    if (rank_ == 0) {
        const std::string text = rpc::to_versioned_hex(bytes) + ".";
        for (std::size_t done = 0; done < text.size(); done += pmi_value_length) {
            put(key({text.data(), done}), std::string_view(text).substr(done, pmi_value_length));
        }
    }
    request("barrier_in", true);
    std::string text;
    while (!text.ends_with('.')) {
        text += get(key(text));
    }
    text.pop_back();
    return rpc::from_versioned_hex(text);
}

// Slurm reacts to an abort by killing the step, and srun then exits with 137 in place of the status.
void Pmi::abort(int status, bool last_resort)
{
    if (last_resort || !is_slurm_) {
        send_command(fmt::format("abort exitcode={}", status));
    }
}

bool Pmi::send_command(const std::string& command) const
{
    const std::string line = fmt::format("cmd={}\n", command);
    return TEMP_FAILURE_RETRY(send(socket_, line.data(), line.size(), MSG_NOSIGNAL)) == std::ssize(line);
}

// Returns nothing if the launcher has closed the socket. The launcher sends only replies, so no data follows
// the newline.
std::string Pmi::read_line(bool waits_for_ranks) const
{
    std::string line;
    for (int waits = 0; !line.ends_with('\n') && line.size() < max_pmi_reply_size;) {
        pollfd readable = {socket_, POLLIN, 0};
        if (const int ready = poll(&readable, 1, 1000); ready > 0) {
            char part[1024];
            const ssize_t size = recv(socket_, part, sizeof part, 0);
            if (size <= 0) {
                return {};
            }
            line.append(part, size);
        } else if (ready == 0 && waits_for_ranks) {
            if (++waits == settings::integer(settings::late_report) && rank_ == 0) {
                report(fmt::format("after {} s, rank 0 is still waiting for others to call MPI_Init\n"
                                   "  PMI-1 does not tell which, nor whether they have exited",
                                   waits));
            }
        } else if (ready == 0 && ++waits == seconds_for_pmi_reply) {
            fail("the launcher has not answered rank {} on {} for {} s\n"
                 "  likely cause: it is stopped, or PMI_FD={} was meant for another process",
                 rank_, os::own_host_name(), waits, socket_);
        }
    }
    return line;
}

Pmi::Reply Pmi::request(const std::string& command, bool waits_for_ranks) const
{
    const std::string line = send_command(command) ? read_line(waits_for_ranks) : "";
    if (line.empty()) {
        fail(
            "the launcher has hung up on rank {} on {}\n"
            "  likely cause: the job has ended, or this task has run an MPI program before, and PMI-1 serves "
            "only one\n  try: Moor's own mpiexec, or srun --mpi=pmix",
            rank_, os::own_host_name());
    }
    Reply reply;
    for (const std::string& word : split(line, " ")) {
        const std::size_t equals = word.find('=');
        reply[word.substr(0, equals)] = word.substr(equals + 1);
    }
    if (!reply.contains("cmd") || (reply.contains("rc") && reply["rc"] != "0")) {
        // The value of a put is secret.
        fail("the launcher's PMI answers '{}' to '{}'", trim(line),
             command.substr(0, command.find(" value=")));
    }
    return reply;
}

void Pmi::put(const std::string& key, std::string_view value) const
{
    request(fmt::format("put kvsname={} key={} value={}", kvs_name_, key, value));
}

std::string Pmi::get(const std::string& key) const
{
    std::string value = request(fmt::format("get kvsname={} key={}", kvs_name_, key))["value"];
    if (value.empty()) {
        fail("the launcher's PMI has nothing under {}\n  try: Moor's own mpiexec, or srun --mpi=pmix", key);
    }
    return value;
}

} // namespace moor::client
