/* The calls that start, complete and free requests. */
#include "endings.h"

#include <stdlib.h>
#include <string.h>

int end_nonblocking(struct operation* operation, int code, const MPI_Request* request)
{
    return finish_later(operation, code, REQUEST, code == MPI_SUCCESS ? (uintptr_t)*request : 0);
}

int end_persistent(struct operation* operation, int code, const MPI_Request* request)
{
    if (operation != NULL) {
        operation->is_persistent = true;
    }
    return end_nonblocking(operation, code, request);
}

/* The requests of a call as they were before it, since it sets some to null. */
struct batch {
    const MPI_Request* now;
    MPI_Request* before;
    int count;
    uint64_t serial;
};

static struct batch open_batch(int count, const MPI_Request* requests)
{
    struct batch batch = {requests, NULL, requests == NULL || count < 0 ? 0 : count, next_serial()};
    if (batch.count > 0) {
        batch.before = memcpy(malloc(count * sizeof *requests), requests, count * sizeof *requests);
    }
    return batch;
}

static void visit_member(const struct batch* batch, int index, visitor* action)
{
    visit(REQUEST, (uintptr_t)batch->before[index], batch->serial, action, NULL);
}

static void visit_members(const struct batch* batch, visitor* action)
{
    for (int index = 0; index < batch->count; index++) {
        visit_member(batch, index, action);
    }
}

static bool complete(struct operation* operation, void* unused)
{
    operation->is_active = false;
    publish(operation, unused);
    return !operation->is_persistent;
}

/* A call that failed does not always tell what it completed. */
static int close_batch(struct batch* batch, int code)
{
    for (int index = 0; code != MPI_SUCCESS && index < batch->count; index++) {
        const bool is_freed = batch->now[index] != batch->before[index];
        visit_member(batch, index, is_freed ? finish : publish);
    }
    free(batch->before);
    return code;
}

static const int yes = 1;

static int end_all(struct batch* batch, int code, const int* flag, visitor* action)
{
    if (code == MPI_SUCCESS && *flag) {
        visit_members(batch, action);
        after_communication(code);
    }
    return close_batch(batch, code);
}

static int end_some(struct batch* batch, int code, const int* count, const int* indices, visitor* action)
{
    if (code == MPI_SUCCESS && *count > 0 && indices[0] != MPI_UNDEFINED) {
        for (int place = 0; place < *count; place++) {
            visit_member(batch, indices[place], action);
        }
        after_communication(code);
    }
    return close_batch(batch, code);
}

int MPI_Wait(MPI_Request* request, MPI_Status* status)
{
    struct batch batch = open_batch(1, request);
    return end_all(&batch, PMPI_Wait(request, status), &yes, complete);
}

int MPI_Test(MPI_Request* request, int* flag, MPI_Status* status)
{
    struct batch batch = open_batch(1, request);
    return end_all(&batch, PMPI_Test(request, flag, status), flag, complete);
}

int MPI_Request_get_status(MPI_Request request, int* flag, MPI_Status* status)
{
    struct batch batch = open_batch(1, &request);
    return end_all(&batch, PMPI_Request_get_status(request, flag, status), flag, publish);
}

int MPI_Waitall(int count, MPI_Request requests[], MPI_Status* statuses)
{
    struct batch batch = open_batch(count, requests);
    return end_all(&batch, PMPI_Waitall(count, requests, statuses), &yes, complete);
}

int MPI_Testall(int count, MPI_Request requests[], int* flag, MPI_Status* statuses)
{
    struct batch batch = open_batch(count, requests);
    return end_all(&batch, PMPI_Testall(count, requests, flag, statuses), flag, complete);
}

int MPI_Request_get_status_all(int count, const MPI_Request requests[], int* flag, MPI_Status* statuses)
{
    struct batch batch = open_batch(count, requests);
    return end_all(&batch, PMPI_Request_get_status_all(count, requests, flag, statuses), flag, publish);
}

int MPI_Waitany(int count, MPI_Request requests[], int* index, MPI_Status* status)
{
    struct batch batch = open_batch(count, requests);
    return end_some(&batch, PMPI_Waitany(count, requests, index, status), &yes, index, complete);
}

int MPI_Testany(int count, MPI_Request requests[], int* index, int* flag, MPI_Status* status)
{
    struct batch batch = open_batch(count, requests);
    return end_some(&batch, PMPI_Testany(count, requests, index, flag, status), &yes, index, complete);
}

int MPI_Request_get_status_any(int count, const MPI_Request requests[], int* index, int* flag,
                               MPI_Status* status)
{
    struct batch batch = open_batch(count, requests);
    const int code = PMPI_Request_get_status_any(count, requests, index, flag, status);
    return end_some(&batch, code, &yes, index, publish);
}

int MPI_Waitsome(int count, MPI_Request requests[], int* done, int indices[], MPI_Status* statuses)
{
    struct batch batch = open_batch(count, requests);
    return end_some(&batch, PMPI_Waitsome(count, requests, done, indices, statuses), done, indices, complete);
}

int MPI_Testsome(int count, MPI_Request requests[], int* done, int indices[], MPI_Status* statuses)
{
    struct batch batch = open_batch(count, requests);
    return end_some(&batch, PMPI_Testsome(count, requests, done, indices, statuses), done, indices, complete);
}

int MPI_Request_get_status_some(int count, const MPI_Request requests[], int* done, int indices[],
                                MPI_Status* statuses)
{
    struct batch batch = open_batch(count, requests);
    const int code = PMPI_Request_get_status_some(count, requests, done, indices, statuses);
    return end_some(&batch, code, done, indices, publish);
}

/* To start an active request is an error, which must not cost it what it has received. */
bool restart(struct operation* operation, void* unused)
{
    if (!operation->is_persistent) {
        return false;
    }
    if (operation->is_active) {
        publish(operation, unused);
    }
    for (int index = 0; index < operation->mirror_count; index++) {
        struct mirror* mirror = &operation->mirrors[index];
        upload(mirror, mirror->host, mirror->length);
    }
    operation->is_active = true;
    return false;
}

static void before_start(int count, const MPI_Request* requests)
{
    before_communication();
    for (int index = 0; requests != NULL && index < count; index++) {
        visit(REQUEST, (uintptr_t)requests[index], ANY_SERIAL, restart, NULL);
    }
}

int MPI_Start(MPI_Request* request)
{
    before_start(1, request);
    return PMPI_Start(request);
}

int MPI_Startall(int count, MPI_Request requests[])
{
    before_start(count, requests);
    return PMPI_Startall(count, requests);
}

static bool release(struct operation* operation, void* unused)
{
    publish(operation, unused);
    if (operation->is_active || !operation->is_persistent) {
        abandon(operation);
    }
    return true;
}

int MPI_Request_free(MPI_Request* request)
{
    struct batch batch = open_batch(1, request);
    return end_all(&batch, PMPI_Request_free(request), &yes, release);
}
