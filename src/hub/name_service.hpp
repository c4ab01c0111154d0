// The names of MPI_Publish_name. The root hub keeps one table for its whole job tree.
#pragma once

#include "rpc/spawn_messages.hpp"

#include <map>
#include <string>

namespace moor::hub {

class NameService {
public:
    // The reply is the request, with the MPI port filled in for a lookup, or else a Refusal.
    rpc::SpawnMessage serve(rpc::RpcId id, rpc::spawn::NameRequest request);

private:
    std::map<std::string, std::string> mpi_ports_; // by service name
};

} // namespace moor::hub
