#include "mpi/object/request.hpp"

namespace moor::mpi {
namespace {

// Requests that were freed while active. The list is scanned each time it has doubled, so the cost for each
// request is constant.
struct Abandoned {
    Request* first = nullptr;
    long count = 0;
    long count_for_reaping = 1;
};

constinit Abandoned abandoned;

} // namespace

void Operation::cancel()
{
    reject(MPI_ERR_REQUEST, "request is of a kind that cannot be cancelled");
}

void Request::grow_free_list()
{
    free_list.push(*new Request);
}

void Request::drop_operation()
{
    operation.reset();
    is_persistent = false;
    is_active = true;
}

void Request::abandon()
{
    if (is_done()) {
        destroy();
        return;
    }
    handles_of<Request>.remove(key);
    next = std::exchange(abandoned.first, this);
    if (++abandoned.count >= abandoned.count_for_reaping) {
        reap_abandoned_requests();
    }
}

void reap_abandoned_requests()
{
    for (Request** place = &abandoned.first; *place != nullptr;) {
        Request& request = **place;
        if (request.is_done()) {
            *place = request.next;
            abandoned.count--;
            request.recycle();
        } else {
            place = &request.next;
        }
    }
    abandoned.count_for_reaping = 2 * abandoned.count + 1;
}

ErrorTarget* request_error_target(MPI_Request handle)
{
    const Request* request = find<Request>(handle);
    return request != nullptr ? request->owner.get() : nullptr;
}

ErrorTarget* request_error_target(const MPI_Request* handle)
{
    return handle != nullptr ? request_error_target(*handle) : nullptr;
}

MPI_Request start_operation(ErrorTarget* owner, std::unique_ptr<Operation> operation)
{
    Request& request = Request::create(owner);
    request.operation = std::move(operation);
    try {
        request.operation->start();
    } catch (...) {
        request.destroy();
        throw;
    }
    return request.handle();
}

MPI_Request persist_operation(ErrorTarget* owner, std::unique_ptr<Operation> operation)
{
    Request& request = Request::create(owner);
    request.operation = std::move(operation);
    request.is_persistent = true;
    request.is_active = false;
    return request.handle();
}

} // namespace moor::mpi
