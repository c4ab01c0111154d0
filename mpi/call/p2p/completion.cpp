// The MPI_Wait, MPI_Test and MPI_Request_get_status calls. The last are the test calls over const handles.
#include "mpi/call/p2p/completion.hpp"

#include <algorithm>

namespace moor::mpi {
namespace {

enum class Stage { idle, pending, done };

Stage stage_of(MPI_Request handle)
{
    if (needs_no_object(handle)) {
        return handle == MPI_REQUEST_NULL ? Stage::idle : Stage::done;
    }
    const Request& request = object<Request>(named("request", handle));
    if (!request.is_active) {
        return Stage::idle;
    }
    return request.is_done() ? Stage::done : Stage::pending;
}

[[noreturn, gnu::cold]] void reject_request(std::size_t index, MPI_Request handle)
{
    reject_handle(fmt::format("array_of_requests[{}]", index).c_str(), abi::key_of(handle),
                  abi::key_of(MPI_REQUEST_NULL), Request::error_class, Request::noun);
}

// Validates all handles, before any request is changed or waited for.
void check_requests(std::span<const MPI_Request> handles)
{
    for (const MPI_Request& handle : handles) {
        if (!needs_no_object(handle) && find<Request>(handle) == nullptr) [[unlikely]] {
            reject_request(&handle - handles.data(), handle);
        }
    }
}

// Throws a Failure if the request failed.
void report_request(Request& request, MPI_Status* status)
{
    if (request.operation == nullptr) {
        report_transfer(request.transfer, status);
    } else if (!request.is_active) {
        store_idle_status(status);
    } else {
        MPI_Status ignored = {};
        MPI_Status& target = status != nullptr ? *status : ignored;
        store_empty_status(&target);
        request.operation->report(target);
    }
}

// Reports on a request that is not pending. The overload for a const handle leaves the request as it is.
[[gnu::always_inline]] inline void finish_request(MPI_Request& handle, MPI_Status* status)
{
    call::wait(handle, status);
}

void finish_request(const MPI_Request& handle, MPI_Status* status)
{
    if (needs_no_object(handle)) {
        MPI_Request copy = handle;
        finish_request(copy, status);
        return;
    }
    Request& request = object<Request>(named("request", handle));
    try {
        report_request(request, status);
    } catch (const Failure& failure) {
        throw TargetedFailure(failure, request.owner.get());
    }
}

// Fills an array of statuses in order. Their MPI_ERROR fields are set only if some request fails.
class StatusArray {
public:
    explicit StatusArray(MPI_Status* statuses) : statuses_(statuses) {}

    template <class Handle>
    [[gnu::always_inline]] void add(std::span<Handle> handles, std::size_t index)
    {
        MPI_Status* status = statuses_ != nullptr ? &statuses_[count_] : nullptr;
        try {
            finish_request(handles[index], status);
            if (status != nullptr && first_failure_ != nullptr) [[unlikely]] {
                status->MPI_ERROR = MPI_SUCCESS;
            }
        } catch (const TargetedFailure& failure) {
            first_failure_ = note(failure, index, statuses_, count_, std::move(first_failure_));
        }
        count_++;
    }

    int count() const { return count_; }

    void conclude() const
    {
        if (first_failure_ != nullptr) [[unlikely]] {
            throw TargetedFailure(*first_failure_);
        }
    }

private:
    using Kept = std::unique_ptr<TargetedFailure>;

    // Static, so that the members can stay in registers.
    [[gnu::cold]] static Kept note(const TargetedFailure& failure, std::size_t index, MPI_Status* statuses,
                                   int count, Kept first)
    {
        if (statuses != nullptr) {
            for (int earlier = 0; first == nullptr && earlier < count; earlier++) {
                statuses[earlier].MPI_ERROR = MPI_SUCCESS;
            }
            statuses[count].MPI_ERROR = record_error(failure.code, failure.what());
        }
        if (first != nullptr) {
            return first;
        }
        const std::string text = fmt::format("array_of_requests[{}] failed with {}: {}", index,
                                             class_name(failure.code), failure.what());
        return std::make_unique<TargetedFailure>(Failure(MPI_ERR_IN_STATUS, text), failure.target.get());
    }

    MPI_Status* statuses_;
    int count_ = 0;
    Kept first_failure_;
};

// The index of the first request that is done, MPI_UNDEFINED if all are idle, or nothing.
std::optional<int> first_done(std::span<const MPI_Request> handles)
{
    std::optional<int> result = MPI_UNDEFINED;
    for (std::size_t index = 0; index < handles.size(); index++) {
        const Stage stage = stage_of(handles[index]);
        if (stage == Stage::done) {
            return static_cast<int>(index);
        }
        if (stage == Stage::pending) {
            result.reset();
        }
    }
    return result;
}

// Both make progress even if a request is done, or sends that finish at once could starve the receives.
std::optional<int> test_first(std::span<const MPI_Request> handles)
{
    check_requests(handles);
    current_engine().poll();
    return first_done(handles);
}

int wait_first(std::span<const MPI_Request> handles)
{
    check_requests(handles);
    current_engine().progress();
    std::optional<int> first;
    current_engine().wait_until([&] { return (first = first_done(handles)).has_value(); });
    return *first;
}

template <class Handle>
void finish_any(std::span<Handle> handles, int first, MPI_Status* status)
{
    if (first == MPI_UNDEFINED) {
        store_idle_status(status);
    } else {
        finish_request(handles[first], status);
    }
}

template <class Handle>
void finish_some(std::span<Handle> handles, std::optional<int> first, int& outcount, std::span<int> indices,
                 MPI_Status* statuses)
{
    if (!first || *first == MPI_UNDEFINED) {
        outcount = first.value_or(0);
        return;
    }
    StatusArray results(statuses);
    for (std::size_t index = *first; index < handles.size(); index++) {
        if (stage_of(handles[index]) == Stage::done) {
            indices[results.count()] = static_cast<int>(index);
            results.add(handles, index);
        }
    }
    outcount = results.count();
    results.conclude();
}

template <class Handle>
void finish_all(std::span<Handle> handles, MPI_Status* statuses)
{
    StatusArray results(statuses);
    for (std::size_t index = 0; index < handles.size(); index++) {
        results.add(handles, index);
    }
    results.conclude();
}

template <class Handle>
void test_one(Handle& handle, int& flag, MPI_Status* status)
{
    if (stage_of(handle) == Stage::pending) {
        current_engine().poll();
    }
    flag = stage_of(handle) != Stage::pending;
    if (flag) {
        finish_request(handle, status);
    }
}

template <class Handle>
void test_all(std::span<Handle> handles, int& flag, MPI_Status* statuses)
{
    check_requests(handles);
    current_engine().poll();
    flag = std::none_of(handles.begin(), handles.end(),
                        [](MPI_Request handle) { return stage_of(handle) == Stage::pending; });
    if (flag) {
        finish_all(handles, statuses);
    }
}

template <class Handle>
void test_any(std::span<Handle> handles, int& index, int& flag, MPI_Status* status)
{
    const std::optional<int> first = test_first(handles);
    index = first.value_or(MPI_UNDEFINED);
    flag = first.has_value();
    if (first) {
        finish_any(handles, *first, status);
    }
}

} // namespace

void wait_for(const Request& request)
{
    if (request.operation == nullptr) {
        current_engine().wait(request.transfer);
    } else {
        current_engine().wait_until([&] { return request.is_done(); });
    }
}

void complete_unusual(Request& request, MPI_Request& handle, MPI_Status* status)
{
    std::optional<TargetedFailure> first_failure;
    const auto attempt = [&](auto step) {
        try {
            step();
        } catch (const std::exception& error) {
            if (!first_failure) {
                first_failure.emplace(Failure(class_of(error), error.what()), request.owner.get());
            }
        }
    };
    attempt([&] { report_request(request, status); });
    if (request.is_persistent) {
        request.is_active = false;
    } else {
        if (request.operation != nullptr) {
            attempt([&] { request.operation->on_handle_freed(); });
        }
        handle = MPI_REQUEST_NULL;
        request.destroy();
    }
    if (first_failure) {
        throw TargetedFailure(*first_failure);
    }
}

void call::waitall(std::span<MPI_Request> array_of_requests, MPI_Status* array_of_statuses)
{
    check_requests(array_of_requests);
    finish_all(array_of_requests, array_of_statuses);

    // The standard leaves the field alone, but every other MPI sets it in this call, and programs check it.
    for (std::size_t index = 0; array_of_statuses != nullptr && index < array_of_requests.size(); index++) {
        array_of_statuses[index].MPI_ERROR = MPI_SUCCESS;
    }
}

void call::waitany(std::span<MPI_Request> array_of_requests, int& index, MPI_Status* status)
{
    index = wait_first(array_of_requests);
    finish_any(array_of_requests, index, status);
}

void call::waitsome(std::span<MPI_Request> array_of_requests, int& outcount, std::span<int> array_of_indices,
                    MPI_Status* array_of_statuses)
{
    finish_some(array_of_requests, wait_first(array_of_requests), outcount, array_of_indices,
                array_of_statuses);
}

void call::test(MPI_Request& request, int& flag, MPI_Status* status)
{
    test_one(request, flag, status);
}

void call::testall(std::span<MPI_Request> array_of_requests, int& flag, MPI_Status* array_of_statuses)
{
    test_all(array_of_requests, flag, array_of_statuses);
}

void call::testany(std::span<MPI_Request> array_of_requests, int& index, int& flag, MPI_Status* status)
{
    test_any(array_of_requests, index, flag, status);
}

void call::testsome(std::span<MPI_Request> array_of_requests, int& outcount, std::span<int> array_of_indices,
                    MPI_Status* array_of_statuses)
{
    finish_some(array_of_requests, test_first(array_of_requests), outcount, array_of_indices,
                array_of_statuses);
}

void call::request_get_status(MPI_Request request, int& flag, MPI_Status* status)
{
    test_one(std::as_const(request), flag, status);
}

void call::request_get_status_all(std::span<const MPI_Request> array_of_requests, int& flag,
                                  MPI_Status* array_of_statuses)
{
    test_all(array_of_requests, flag, array_of_statuses);
}

void call::request_get_status_any(std::span<const MPI_Request> array_of_requests, int& index, int& flag,
                                  MPI_Status* status)
{
    test_any(array_of_requests, index, flag, status);
}

void call::request_get_status_some(std::span<const MPI_Request> array_of_requests, int& outcount,
                                   std::span<int> array_of_indices, MPI_Status* array_of_statuses)
{
    finish_some(array_of_requests, test_first(array_of_requests), outcount, array_of_indices,
                array_of_statuses);
}

} // namespace moor::mpi
