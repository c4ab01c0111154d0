#include "client/guest.hpp"

#include "client/launcher.hpp"
#include "os/host.hpp"
#include "rpc/guest_protocol.hpp"
#include "util/error.hpp"
#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <poll.h>

namespace moor::client {
namespace {

Encoded read_value(const std::string& text, Rank rank)
{
    try {
        return rpc::from_versioned_hex(text);
    } catch (const Error&) {
        fail("ranks 0 and {} have loaded different releases of Moor\n  try: the same libmpi for all ranks",
             rank);
    }
}

} // namespace

Guest::Guest(os::Descriptor agent, rpc::RankEnv rank_env)
    : agent_(std::move(agent), rpc::guest::max_line_size), rank_env_(std::move(rank_env))
{
    if (!std::ranges::binary_search(rank_env_.local_ranks, rank())) {
        fail("{} does not list the ranks of this node", rpc::RankEnv::variable);
    }
}

// The launcher's hub names the ranks that are late, and ends the job if one has gone.
Encoded Guest::broadcast(const Encoded& bytes)
{
    agent_.send(fmt::format("join {} {}", rank(), rank() == 0 ? rpc::to_versioned_hex(bytes) : ""));
    while (!agent_.is_closed()) {
        const std::optional<std::string> line = agent_.receive();
        const std::vector<std::string> words = split(line.value_or(""), " ");
        if (!line) {
            pollfd readable = {agent_.socket().get(), POLLIN, 0};
            poll(&readable, 1, -1);
        } else if (words.size() > 1 && words[0] == "value") {
            return read_value(words[1], rank());
        } else if (words.size() > 1 && words[0] == "end") {
            if (words.size() > 2) { // the launcher's hub is lost, so this rank must end the job
                fail("{}", join(split(join(std::span(words).subspan(2), " "), "\t"), "\n  "));
            }
            exit_rank(static_cast<int>(parse_integer(words[1]).value_or(1)));
        } else if (line == "pmix") {
            return {};
        }
    }
    fail("the job's agent on {} has gone", os::own_host_name());
}

void Guest::abort(int status, bool /*last_resort*/)
{
    agent_.send(fmt::format("abort {}", status));
}

} // namespace moor::client
