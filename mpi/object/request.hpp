// What an MPI_Request stands for: a plain send or receive, or else an Operation.
#pragma once

#include "datatype/layout.hpp"
#include "engine/request.hpp"
#include "mpi/object/communicator.hpp"
#include "util/free_list.hpp"

#include <memory>

namespace moor::mpi {

class Info;

// Anything that a request can wait for, other than one send or receive. It keeps alive what it uses, and
// is destroyed only when it is done or was never started.
class Operation {
public:
    virtual ~Operation() = default;

    // Runs once, or at each MPI_Start. If it throws, the operation is not under way.
    virtual void start() = 0;

    // Makes no progress. The operation must advance from the engine's progress, whatever the rank waits for.
    virtual bool is_done() const = 0;

    // Called once the operation is done. Fills in the status, which starts empty, and throws a Failure if the
    // operation failed. MPI_Request_get_status makes this run more than once.
    virtual void report(MPI_Status&) {}

    // Runs just before the program's handle ends, by completion or by MPI_Request_free. It may throw.
    virtual void on_handle_freed() {}

    // Asked by MPI_Request_free. True means that the handle must last, and the operation will end it.
    virtual bool defer_free() { return false; }

    virtual void cancel();

    // The single receive that brings all the operation's data, or null. The caller may set its `on_done`.
    virtual engine::Transfer* receive() { return nullptr; }
};

struct Request {
    using Handle = MPI_Request;
    static constexpr Handle null_handle = MPI_REQUEST_NULL;
    static constexpr int error_class = MPI_ERR_REQUEST;
    static constexpr const char* noun = "request";
    static void define_predefined() {}

    // Requests are recycled as they are, not constructed anew, so that this takes a few instructions.
    static Request& create(ErrorTarget* owner)
    {
        if (free_list.empty()) [[unlikely]] {
            grow_free_list();
        }
        Request& request = free_list.front();
        request.key = handles_of<Request>.add(&request);
        free_list.remove_front(request);
        request.owner = owner;
        return request;
    }

    // Frees the handle of a request that is not active.
    void destroy()
    {
        handles_of<Request>.remove(key);
        recycle();
    }

    // Frees the handle of any request. An active request is destroyed some time after it completes.
    void abandon();

    Handle handle() const { return abi::handle_of<Handle>(key); }
    bool is_done() const { return operation == nullptr ? transfer.done : !is_active || operation->is_done(); }

    engine::Transfer transfer;          // unless there is an operation
    Ref<const datatype::Layout> layout; // of the transfer, if it needs one
    Ref<ErrorTarget> owner;             // whose handler gets its errors; may be null
    std::unique_ptr<Operation> operation;
    bool is_persistent = false;
    bool is_active = true; // false only in a persistent one

private:
    friend class FreeList<Request>;
    friend void reap_abandoned_requests();

    static void grow_free_list();
    void drop_operation();

    void recycle()
    {
        if (operation != nullptr) [[unlikely]] {
            drop_operation();
        }
        layout = nullptr;
        owner = nullptr;
        free_list.push(*this);
    }

    static inline constinit FreeList<Request> free_list;

    abi::Key key = 0;
    Request* next = nullptr; // in the free list, or in the list of abandoned requests
};

void reap_abandoned_requests();

// Like `error_target`, for a request argument.
[[gnu::cold]] ErrorTarget* request_error_target(MPI_Request handle);
[[gnu::cold]] ErrorTarget* request_error_target(const MPI_Request* handle);

// Both return the handle of a new request. The first starts the operation, and the second leaves that to
// MPI_Start.
MPI_Request start_operation(ErrorTarget* owner, std::unique_ptr<Operation> operation);
MPI_Request persist_operation(ErrorTarget* owner, std::unique_ptr<Operation> operation);

// Whether a collective was called in its blocking, nonblocking or persistent form.
class CallMode {
public:
    CallMode() = default;
    explicit CallMode(MPI_Request& request) : request_(&request) {}
    CallMode(MPI_Request& request, const Info* /*hints*/) : request_(&request), is_persistent_(true) {}

    bool is_blocking() const { return request_ == nullptr; }
    bool is_persistent() const { return is_persistent_; }

    // Gives the caller its request. Not for the blocking form, which waits with the operation on its stack.
    void submit(Communicator& comm, std::unique_ptr<Operation> operation) const
    {
        *request_ = (is_persistent_ ? persist_operation : start_operation)(&comm, std::move(operation));
    }

private:
    MPI_Request* request_ = nullptr;
    bool is_persistent_ = false;
};

} // namespace moor::mpi
