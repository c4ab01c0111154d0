// Detects the death of a connected job, by keeping open the connection over which the two roots met.
//
// Spawned jobs need no watch, because the root hub ends the whole job tree.
#pragma once

#include "rpc/connection.hpp"

#include <optional>
#include <string>

namespace moor::runtime {

class JobWatch {
public:
    // `other_job` names it in the error message.
    JobWatch(rpc::Connection connection, std::string other_job);
    ~JobWatch() { close(); }

    // Tells the other job that this one is leaving in good order.
    void close();

    // Throws an Error if the other job has gone without doing so.
    void check();

private:
    std::optional<rpc::Connection> connection_;
    std::string other_job_;
};

} // namespace moor::runtime
