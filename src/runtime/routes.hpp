// channel::Routes for a real job with several rails. It opens libfabric links where the plan and the hub's
// current generation say, and picks the rail to each peer from those that both ends have.
#pragma once

#include "channel/routes.hpp"
#include "client/job_client.hpp"
#include "link/ofi/domain_cache.hpp"
#include "link/ofi/fabric_link.hpp"

namespace moor::runtime {

// Returns null for a job with a single rail. Call it straight after JobClient::publish_address. `book` names
// peers in messages, and has the addresses of peers in other jobs. `check_local_causes` is called on a link's
// fault, and ends the job if the cause is this process and not the network.
std::unique_ptr<channel::Routes> make_routes(client::JobClient& job_client, link::ofi::DomainCache& domains,
                                             link::ofi::AddressBook book,
                                             std::function<void()> check_local_causes);

} // namespace moor::runtime
