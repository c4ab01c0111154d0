#include "dpm/blocking.hpp"

namespace moor::dpm {

rpc::Frame await_frame(engine::Engine& engine, rpc::Connection& connection, std::string_view other_end)
{
    std::optional<rpc::Frame> frame;
    engine.wait_until([&] {
        connection.flush();
        if (!frame) {
            frame = connection.receive();
        }
        return (frame && !connection.has_backlog()) || connection.is_closed();
    });
    if (!frame) {
        fail("{} has gone", other_end);
    }
    return std::move(*frame);
}

} // namespace moor::dpm
