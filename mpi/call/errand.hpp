// One thread of posts between this process and the head of its family. See boot/family_messages.hpp.
#pragma once

#include "base/text.hpp"
#include "boot/family_messages.hpp"
#include "boot/socket.hpp"
#include "mpi/call/introduction.hpp"

namespace moor::mpi {

class Errand {
public:
    Errand() : agent_(boot::connect_to_name(current_runtime().agent_socket())) {}

    // Sends the post, and waits for the answer. A refusal is an Error.
    template <class Answer, class Body>
    Answer ask(Body body)
    {
        tell(std::move(body));
        auto answer = await_frame(agent_, "the job's agent").as<boot::Post>();
        if (const auto* refusal = std::get_if<boot::post::Refusal>(&answer.body)) {
            fail("{}", refusal->cause);
        }
        return std::get<Answer>(std::move(answer.body));
    }

    template <class Body>
    void tell(Body body)
    {
        agent_.send(boot::Post{thread_, std::move(body)});
    }

private:
    boot::Thread thread_ = boot::random_number() | 1;
    boot::Connection agent_;
};

// An info key's value without surrounding space, or nothing. `info` may be null.
inline std::string hint(const Info* info, std::string_view key)
{
    return std::string(trim(value_in(info, key).value_or("")));
}

} // namespace moor::mpi
