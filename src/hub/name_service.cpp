#include "hub/name_service.hpp"

namespace moor::hub {

rpc::SpawnMessage NameService::serve(rpc::RpcId id, rpc::spawn::NameRequest request)
{
    using NameAction = rpc::spawn::NameRequest::Action;
    const auto found = mpi_ports_.find(request.service);
    if (request.action == NameAction::publish) {
        if (found != mpi_ports_.end()) {
            return {id, rpc::spawn::Refusal{"it has been published already"}};
        }
        mpi_ports_[request.service] = request.port;
    } else if (found == mpi_ports_.end()) {
        return {id, rpc::spawn::Refusal{"it is not published"}};
    } else if (request.action == NameAction::look_up) {
        request.port = found->second;
    } else if (found->second != request.port) {
        return {id, rpc::spawn::Refusal{"it is published with another port name"}};
    } else {
        mpi_ports_.erase(found);
    }
    return {id, std::move(request)};
}

} // namespace moor::hub
