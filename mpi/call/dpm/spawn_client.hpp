// One thread of posts between this process and the head of its family. See rpc/spawn_messages.hpp.
#pragma once

#include "mpi/call/dpm/connect.hpp"
#include "os/socket.hpp"
#include "os/unix_socket.hpp"
#include "rpc/spawn_messages.hpp"
#include "util/text.hpp"

namespace moor::mpi {

class SpawnClient {
public:
    SpawnClient() : agent_(os::connect_abstract(current_runtime().agent_socket())) {}

    // Sends the post, and waits for the answer. A refusal is an Error.
    template <class Answer, class Body>
    Answer ask(Body body)
    {
        tell(std::move(body));
        auto answer = await_frame(agent_, "the job's agent").as<rpc::SpawnMessage>();
        if (const auto* refusal = std::get_if<rpc::spawn::Refusal>(&answer.body)) {
            fail("{}", refusal->cause);
        }
        return std::get<Answer>(std::move(answer.body));
    }

    template <class Body>
    void tell(Body body)
    {
        agent_.send(rpc::SpawnMessage{thread_, std::move(body)});
    }

private:
    rpc::RpcId thread_ = rpc::random_number() | 1;
    rpc::Connection agent_;
};

// An info key's value without surrounding space, or nothing. `info` may be null.
inline std::string hint(const Info* info, std::string_view key)
{
    return std::string(trim(value_in(info, key).value_or("")));
}

} // namespace moor::mpi
