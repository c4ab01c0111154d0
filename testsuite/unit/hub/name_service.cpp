// MPI_Publish_name, MPI_Lookup_name and MPI_Unpublish_name, as the root hub serves them.
#include "hub/name_service.hpp"

#include "testsuite/unit/unit.hpp"

using namespace moor;
using namespace moor::hub;

namespace {

using NameAction = rpc::spawn::NameRequest::Action;

// The MPI port in the reply, or why the request was refused.
std::string ask(NameService& names, NameAction action, const std::string& service,
                const std::string& port = "")
{
    const rpc::SpawnMessage reply = names.serve(1, {action, service, port});
    const auto* refusal = std::get_if<rpc::spawn::Refusal>(&reply.body);
    return refusal != nullptr ? refusal->cause : std::get<rpc::spawn::NameRequest>(reply.body).port;
}

} // namespace

TEST(a_name_is_found_from_its_publication_until_it_is_unpublished)
{
    NameService names;
    EXPECT(ask(names, NameAction::look_up, "ocean") == "it is not published");
    ask(names, NameAction::publish, "ocean", "port 1");
    EXPECT(ask(names, NameAction::look_up, "ocean") == "port 1");
    ask(names, NameAction::unpublish, "ocean", "port 1");
    EXPECT(ask(names, NameAction::look_up, "ocean") == "it is not published");
    EXPECT(ask(names, NameAction::unpublish, "ocean", "port 1") == "it is not published");
}

TEST(a_published_name_cannot_be_replaced_or_be_unpublished_with_another_port)
{
    NameService names;
    ask(names, NameAction::publish, "ocean", "port 1");
    EXPECT(ask(names, NameAction::publish, "ocean", "port 2") == "it has been published already");
    EXPECT(ask(names, NameAction::unpublish, "ocean", "port 2") == "it is published with another port name");
    EXPECT(ask(names, NameAction::look_up, "ocean") == "port 1");
}
