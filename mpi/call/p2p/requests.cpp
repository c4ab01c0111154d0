// Starting, cancelling and freeing requests, and the generalized ones that the program itself completes.
#include "engine/lock.hpp"
#include "mpi/call/p2p/completion.hpp"

namespace moor::mpi {
namespace {

class Generalized final : public Operation {
public:
    Generalized(MPI_Grequest_query_function* query_fn, MPI_Grequest_free_function* free_fn,
                MPI_Grequest_cancel_function* cancel_fn, void* extra_state)
        : query_(query_fn), free_(free_fn), cancel_(cancel_fn), extra_state_(extra_state)
    {
    }

    void start() override {}
    bool is_done() const override { return is_complete_; }

    void report(MPI_Status& status) override { call_back("query_fn", query_, &status); }
    void on_handle_freed() override { call_back("free_fn", free_); }
    void cancel() override { call_back("cancel_fn", cancel_, int(is_complete_)); }

    // The program still needs the handle for MPI_Grequest_complete.
    bool defer_free() override { return is_free_deferred_ = !is_complete_; }
    bool is_free_deferred() const { return is_free_deferred_; }

    void complete() { is_complete_ = true; }

private:
    // Another thread's wait may destroy this object while cancel_fn runs.
    template <class Function, class... Arguments>
    void call_back(const char* name, Function* function, Arguments... arguments) const
    {
        const int code =
            function != nullptr ? engine::call_unlocked(function, extra_state_, arguments...) : MPI_SUCCESS;
        if (code != MPI_SUCCESS) {
            reject(class_of(code) ? code : MPI_ERR_OTHER, "the generalized request's {} returned {}", name,
                   code);
        }
    }

    MPI_Grequest_query_function* query_;
    MPI_Grequest_free_function* free_;
    MPI_Grequest_cancel_function* cancel_;
    void* extra_state_;
    bool is_complete_ = false;
    bool is_free_deferred_ = false;
};

Request& startable(const char* name, MPI_Request handle)
{
    Request* request = handle == abi::finished_request ? nullptr : &object<Request>(named(name, handle));
    if (request == nullptr || !request->is_persistent) {
        reject(MPI_ERR_REQUEST, "{} is {:#x}, which is not persistent", name, abi::key_of(handle));
    }
    if (request->is_active) {
        reject(MPI_ERR_REQUEST, "{} is {:#x}, which is active\n  try: wait for it before starting it again",
               name, abi::key_of(handle));
    }
    return *request;
}

void start_request(Request& request)
{
    request.operation->start();
    request.is_active = true;
}

} // namespace

void call::start(MPI_Request& request)
{
    start_request(startable("request", request));
}

void call::startall(std::span<MPI_Request> array_of_requests)
{
    for (const MPI_Request& handle : array_of_requests) {
        try {
            start_request(startable("request", handle));
        } catch (const Failure& failure) {
            const std::string text =
                fmt::format("array_of_requests[{}]: {}", &handle - array_of_requests.data(), failure.what());
            throw TargetedFailure(Failure(failure.code, text), request_error_target(handle));
        }
    }
}

void call::cancel(MPI_Request& request)
{
    if (request == abi::finished_request) {
        return;
    }
    Request& pending = object<Request>(named("request", request));
    if (!pending.is_active) {
        reject(MPI_ERR_REQUEST, "request is {:#x}, which has not been started", abi::key_of(request));
    }
    if (pending.operation != nullptr) {
        pending.operation->cancel();
    } else if (!pending.transfer.done) {
        current_engine().cancel(pending.transfer);
    }
}

void call::request_free(MPI_Request& request)
{
    if (request == abi::finished_request) {
        request = MPI_REQUEST_NULL;
        return;
    }
    Request& freed = object<Request>(named("request", request));
    request = MPI_REQUEST_NULL;
    if (freed.operation != nullptr) {
        if (freed.operation->defer_free()) {
            return;
        }
        try {
            freed.operation->on_handle_freed();
        } catch (const Failure&) {
            freed.abandon();
            throw;
        }
    }
    freed.abandon();
}

void call::grequest_start(MPI_Grequest_query_function* query_fn, MPI_Grequest_free_function* free_fn,
                          MPI_Grequest_cancel_function* cancel_fn, void* extra_state, MPI_Request& request)
{
    request =
        start_operation(nullptr, std::make_unique<Generalized>(query_fn, free_fn, cancel_fn, extra_state));
}

void call::grequest_complete(MPI_Request request)
{
    auto* generalized =
        request == abi::finished_request
            ? nullptr
            : dynamic_cast<Generalized*>(object<Request>(named("request", request)).operation.get());
    if (generalized == nullptr) {
        reject(MPI_ERR_REQUEST, "request is {:#x}, which is not a generalized request", abi::key_of(request));
    }
    generalized->complete();
    if (generalized->is_free_deferred()) {
        call::request_free(request);
    }
}

} // namespace moor::mpi
