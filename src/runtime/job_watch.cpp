#include "runtime/job_watch.hpp"

#include "rpc/message_kinds.hpp"
#include "util/error.hpp"

namespace moor::runtime {

JobWatch::JobWatch(rpc::Connection connection, std::string other_job)
    : connection_(std::move(connection)), other_job_(std::move(other_job))
{
}

void JobWatch::close()
{
    if (connection_) {
        connection_->send(rpc::Kind::goodbye);
        connection_.reset();
    }
}

void JobWatch::check()
{
    if (connection_ && connection_->receive()) {
        connection_.reset();
    } else if (connection_ && connection_->is_closed()) {
        fail("{} has ended without MPI_Comm_disconnect or MPI_Finalize, so this job has been ended too\n"
             "  likely cause: that job has failed or was cancelled; see its output",
             other_job_);
    }
}

} // namespace moor::runtime
