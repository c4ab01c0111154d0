// The routes of a real job with several rails: libfabric links, opened where the plan and the hub say.
#pragma once

#include "channel/routes.hpp"
#include "client/job_client.hpp"
#include "link/ofi/fabric_link.hpp"

namespace moor::runtime {

// None for a job with a single rail. Call it straight after Membership::announce. `book` names peers in
// messages, and has the addresses of those in other jobs. `rule_out_own_causes` is called on a link's fault,
// and ends the job if that is no fault of the network.
std::unique_ptr<channel::Routes> routes_of(client::JobClient& membership, link::ofi::AddressBook book,
                                           std::function<void()> rule_out_own_causes);

} // namespace moor::runtime
