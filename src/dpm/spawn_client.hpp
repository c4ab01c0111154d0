// One RPC from this process, through its agent, to the root hub of its job tree. The root hub spawns jobs and
// keeps published names. See rpc/spawn_messages.hpp.
#pragma once

#include "dpm/blocking.hpp"
#include "os/random.hpp"
#include "os/unix_socket.hpp"
#include "rpc/daemons.hpp"
#include "rpc/spawn_messages.hpp"
#include "runtime/runtime.hpp"

namespace moor::dpm {

// The RPC ends when the client is destroyed.
class SpawnClient {
public:
    explicit SpawnClient(runtime::Runtime& runtime)
        : engine_(runtime.engine()), agent_(os::connect_abstract(runtime.agent_socket()))
    {
    }

    template <class Body>
    void send(Body body)
    {
        agent_.send(rpc::SpawnMessage{id_, std::move(body)});
    }

    // Sends a message, and waits for the reply. A refusal is thrown as an Error.
    template <class Reply, class Body>
    Reply call(Body body)
    {
        send(std::move(body));
        auto reply = await_reply();
        if (const auto* refusal = std::get_if<rpc::spawn::Refusal>(&reply.body)) {
            fail("{}", refusal->cause);
        }
        return std::get<Reply>(std::move(reply.body));
    }

    // The LeaderExchange between a parent and its child job.
    Encoded exchange(const Encoded& bytes, bool is_last)
    {
        return call<rpc::spawn::Payload>(rpc::spawn::Payload{bytes, is_last}).bytes;
    }

private:
    rpc::SpawnMessage await_reply()
    {
        while (true) {
            const rpc::Frame frame = await_frame(engine_, agent_, "the job's agent");
            if (frame.kind != rpc::Kind::start_fork_server) {
                return frame.as<rpc::SpawnMessage>();
            }
            rpc::start_fork_server(rpc::CallerLocation::library, agent_.take_file());
        }
    }

    engine::Engine& engine_;
    rpc::RpcId id_ = os::random_number() | 1; // never 0
    rpc::Connection agent_;
};

} // namespace moor::dpm
