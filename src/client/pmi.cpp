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

} // namespace

std::vector<Rank> ranks_on_same_node(Rank rank, Rank size, std::string_view mapping)
{
    const std::vector<std::string> words = split(mapping, "(,)");
    std::vector<std::int64_t> nodes; // by rank, for one repetition of the pattern
    for (std::size_t block = 1; words.size() % 3 == 1 && block < words.size(); block += 3) {
        const auto number = [&](int offset) -> std::int64_t {
            return pmi_number(words[block + offset], "a part of PMI_process_mapping");
        };
        const std::int64_t first = number(0);
        const std::int64_t each = number(2);
        const std::int64_t placed = std::min(number(1) * each, size - std::ssize(nodes));
        for (std::int64_t index = 0; index < placed; index++) {
            nodes.push_back(first + index / each);
        }
    }
    if (nodes.empty() || words.front() != "vector" || rank >= size) {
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
