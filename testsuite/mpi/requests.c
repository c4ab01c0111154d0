// ranks: 1
// transports: shm
#include "messages.h"

/* Requests 1 and 3 are receives with those tags, 0 is null and 2 is an inactive persistent one. */
static MPI_Request requests[4];
static int values[4];

static void post(void)
{
    requests[0] = MPI_REQUEST_NULL;
    MPI_Irecv(&values[1], 1, MPI_INT, 0, 1, WORLD, &requests[1]);
    MPI_Recv_init(&values[2], 1, MPI_INT, 0, 2, WORLD, &requests[2]);
    MPI_Irecv(&values[3], 1, MPI_INT, 0, 3, WORLD, &requests[3]);
}

static void deliver(int tag)
{
    MPI_Ssend(&tag, 1, MPI_INT, 0, tag, WORLD);
}

static void expect_all_finished(void)
{
    EXPECT(requests[1] == MPI_REQUEST_NULL && requests[3] == MPI_REQUEST_NULL);
    EXPECT(values[1] == 1 && values[3] == 3);
    values[1] = values[3] = 0;
    MPI_Request_free(&requests[2]);
}

#define EXPECT_EMPTY(status)                                                                                 \
    (EXPECT_STATUS(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0), EXPECT((status).MPI_ERROR == 0))

CASE(null_and_inactive_requests_are_done_with_the_empty_status)
{
    post();
    for (int index = 0; index <= 2; index += 2) {
        int done = 0;
        MPI_Status status;
        MPI_Wait(&requests[index], memset(&status, 1, sizeof status));
        EXPECT_EMPTY(status);
        MPI_Test(&requests[index], &done, memset(&status, 1, sizeof status));
        EXPECT(done);
        EXPECT_EMPTY(status);
        MPI_Request_get_status(requests[index], &done, memset(&status, 1, sizeof status));
        EXPECT(done);
        EXPECT_EMPTY(status);
    }
    deliver(1);
    deliver(3);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    expect_all_finished();
}

CASE(testall_changes_nothing_until_all_are_done)
{
    int done;
    MPI_Status statuses[4];
    post();
    deliver(1);
    MPI_Testall(4, requests, &done, statuses);
    EXPECT(!done && requests[1] != MPI_REQUEST_NULL);
    MPI_Request_get_status_all(4, requests, &done, statuses);
    EXPECT(!done);
    deliver(3);
    MPI_Request_get_status_all(4, requests, &done, statuses);
    EXPECT(done && requests[3] != MPI_REQUEST_NULL);
    EXPECT_STATUS(statuses[3], 0, 3, 1);
    MPI_Testall(4, requests, &done, memset(statuses, 1, sizeof statuses));
    EXPECT(done);
    EXPECT_EMPTY(statuses[2]);
    EXPECT_STATUS(statuses[1], 0, 1, 1);
    EXPECT_EQUAL(statuses[1].MPI_ERROR, 0x01010101);
    expect_all_finished();
}

CASE(the_any_calls_give_one_that_is_done_and_undefined_once_none_is_active)
{
    int index;
    int done;
    MPI_Status status;
    post();
    MPI_Testany(4, requests, &index, &done, &status);
    EXPECT(!done && index == MPI_UNDEFINED);
    deliver(3);
    MPI_Request_get_status_any(4, requests, &index, &done, &status);
    EXPECT(done && index == 3 && requests[3] != MPI_REQUEST_NULL);
    MPI_Waitany(4, requests, &index, &status);
    EXPECT_EQUAL(index, 3);
    EXPECT_STATUS(status, 0, 3, 1);
    deliver(1);
    MPI_Testany(4, requests, &index, &done, &status);
    EXPECT(done && index == 1);
    MPI_Testany(4, requests, &index, &done, &status);
    EXPECT(done && index == MPI_UNDEFINED);
    MPI_Waitany(0, NULL, &index, memset(&status, 1, sizeof status));
    EXPECT_EQUAL(index, MPI_UNDEFINED);
    EXPECT_EMPTY(status);
    expect_all_finished();
}

CASE(the_some_calls_give_all_that_are_done_and_undefined_once_none_is_active)
{
    int count;
    int indices[4];
    MPI_Status statuses[4];
    post();
    MPI_Testsome(4, requests, &count, indices, statuses);
    EXPECT_EQUAL(count, 0);
    deliver(3);
    deliver(1);
    MPI_Request_get_status_some(4, requests, &count, indices, MPI_STATUSES_IGNORE);
    EXPECT(count == 2 && requests[1] != MPI_REQUEST_NULL);
    MPI_Waitsome(4, requests, &count, indices, statuses);
    EXPECT(count == 2 && indices[0] == 1 && indices[1] == 3);
    EXPECT_STATUS(statuses[1], 0, 3, 1);
    MPI_Waitsome(4, requests, &count, indices, statuses);
    EXPECT_EQUAL(count, MPI_UNDEFINED);
    MPI_Testsome(4, requests, &count, indices, statuses);
    EXPECT_EQUAL(count, MPI_UNDEFINED);
    expect_all_finished();
}

CASE(a_send_that_finished_at_once_is_still_an_active_request)
{
    int index;
    MPI_Request sends[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Isend(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &sends[1]);
    EXPECT(sends[1] != MPI_REQUEST_NULL);
    MPI_Waitany(2, sends, &index, MPI_STATUS_IGNORE);
    EXPECT(index == 1 && sends[1] == MPI_REQUEST_NULL);
}

CASE(a_failure_among_several_requests_is_told_in_the_statuses)
{
    const int two[2] = {3, 0};
    MPI_Status statuses[5];
    MPI_Request five[5];
    post();
    MPI_Isend(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &five[4]);
    deliver(1);
    MPI_Send(two, 2, MPI_INT, 0, 3, WORLD);
    memcpy(five, requests, sizeof requests);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    EXPECT_EQUAL(MPI_Waitall(5, five, memset(statuses, 1, sizeof statuses)), MPI_ERR_IN_STATUS);
    for (int index = 0; index < 5; index++) {
        EXPECT_EQUAL(class_of(statuses[index].MPI_ERROR), index == 3 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    }
    memcpy(requests, five, sizeof requests);
    expect_all_finished();
}

CASE(a_request_that_is_stale_or_in_the_wrong_state_is_refused)
{
    MPI_Request request;
    MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    MPI_Request stale = request;
    EXPECT_ERROR(MPI_Start(&request), MPI_ERR_REQUEST, "not persistent");
    EXPECT_ERROR(MPI_Grequest_complete(request), MPI_ERR_REQUEST, "not a generalized request");
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_ERROR(MPI_Request_free(&request), MPI_ERR_REQUEST, "request is the null request");
    EXPECT_ERROR(MPI_Cancel(&request), MPI_ERR_REQUEST, "request is the null request");

    post(); /* which takes the stale one's slot */
    EXPECT_ERROR(MPI_Wait(&stale, MPI_STATUS_IGNORE), MPI_ERR_REQUEST, "has been freed");
    EXPECT_ERROR(MPI_Waitall(2, (MPI_Request[]){requests[1], stale}, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST,
                 "array_of_requests[1]");
    if (MPI_STATUS_IGNORE != NULL) {
        EXPECT_ERROR(MPI_Wait(&requests[1], NULL), MPI_ERR_ARG, "status is a null pointer");
    }
    EXPECT_ERROR(MPI_Waitall(-1, requests, MPI_STATUSES_IGNORE), MPI_ERR_COUNT, "count is -1");
    MPI_Start(&requests[2]);
    EXPECT_ERROR(MPI_Startall(1, &requests[2]), MPI_ERR_REQUEST, "which is active");
    for (int tag = 1; tag <= 3; tag++) {
        deliver(tag);
    }
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    expect_all_finished();
}

CASE(a_hundred_thousand_receives_can_be_pending_and_matched_last_first)
{
    enum { MANY = 100000 };
    int* in = blank(MANY);
    MPI_Request* many = malloc(MANY * sizeof *many);
    for (int tag = 0; tag < MANY; tag++) {
        MPI_Irecv(&in[tag], 1, MPI_INT, 0, tag, WORLD, &many[tag]);
    }
    for (int tag = MANY - 1; tag >= 0; tag--) {
        const int value = element(0, 0, tag);
        MPI_Send(&value, 1, MPI_INT, 0, tag, WORLD);
    }
    MPI_Waitall(MANY, many, MPI_STATUSES_IGNORE);
    EXPECT_MESSAGE(in, MANY, 0, 0);
    free(many);
    free(in);
}

/* A generalized request's state: a letter for each callback so far, and what they are to return. */
struct journal {
    char calls[16];
    int query_code;
    int free_code;
};

static int note(void* state, char letter)
{
    struct journal* journal = state;
    journal->calls[strlen(journal->calls)] = letter;
    return letter == 'q' ? journal->query_code : letter == 'f' ? journal->free_code : MPI_SUCCESS;
}

static int on_query(void* state, MPI_Status* status)
{
    status->MPI_SOURCE = 4;
    status->MPI_TAG = 5;
    MPI_Status_set_elements(status, MPI_INT, 6);
    MPI_Status_set_cancelled(status, 0);
    return note(state, 'q');
}

static int on_free(void* state)
{
    return note(state, 'f');
}

static int on_cancel(void* state, int complete)
{
    return note(state, complete ? 'C' : 'c');
}

static MPI_Request start_generalized(struct journal* journal)
{
    MPI_Request request;
    MPI_Grequest_start(on_query, on_free, on_cancel, journal, &request);
    return request;
}

CASE(a_generalized_request_runs_its_callbacks_in_the_standards_order)
{
    struct journal journal = {"", 0, 0};
    int done;
    MPI_Status status;
    MPI_Request request = start_generalized(&journal);
    MPI_Test(&request, &done, &status);
    EXPECT(!done);
    MPI_Cancel(&request);
    MPI_Grequest_complete(request);
    MPI_Cancel(&request);
    MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    MPI_Wait(&request, &status);
    EXPECT_STATUS(status, 4, 5, 6);
    EXPECT_TEXT(journal.calls, "cCqqf");
}

CASE(a_generalized_request_is_freed_when_both_completed_and_freed_in_either_order)
{
    struct journal first = {"", 0, 0};
    MPI_Request request = start_generalized(&first);
    const MPI_Request copy = request;
    MPI_Request_free(&request);
    EXPECT_TEXT(first.calls, "");
    MPI_Grequest_complete(copy);
    EXPECT_TEXT(first.calls, "f");

    struct journal second = {"", 0, 0};
    request = start_generalized(&second);
    MPI_Grequest_complete(request);
    MPI_Request_free(&request);
    EXPECT_TEXT(second.calls, "f");
}

CASE(an_error_from_a_generalized_requests_callback_is_the_calls_error)
{
    struct journal journals[2] = {{"", MPI_ERR_IO, 0}, {"", 0, MPI_ERR_QUOTA}};
    for (int index = 0; index < 2; index++) {
        MPI_Request request = start_generalized(&journals[index]);
        MPI_Grequest_complete(request);
        EXPECT_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), index == 0 ? MPI_ERR_IO : MPI_ERR_QUOTA,
                     index == 0 ? "query_fn" : "free_fn");
        EXPECT_TEXT(journals[index].calls, "qf");
        EXPECT_EQUAL(request, MPI_REQUEST_NULL);
    }
}

CASE(the_fields_of_a_status_are_independent_and_survive_a_trip_through_fortran)
{
    const MPI_Count huge = ((MPI_Count)5 << 40) + 0x80000001;
    MPI_Status status = {0};
    MPI_Status_set_elements_x(&status, MPI_BYTE, huge);
    MPI_Status_set_cancelled(&status, 7);
    MPI_Status_set_source(&status, 11);
    MPI_Status_set_tag(&status, 12);
    MPI_Status_set_error(&status, 13);

#ifndef MPI_ABI_VERSION
    MPI_Fint array[MPI_F_STATUS_SIZE];
    MPI_F08_status modern;
    MPI_Status_c2f(&status, array);
    EXPECT(array[MPI_F_SOURCE] == 11 && array[MPI_F_TAG] == 12 && array[MPI_F_ERROR] == 13);
    MPI_Status_f2f08(array, &modern);
    MPI_Status_f082c(&modern, memset(&status, 0, sizeof status));
    MPI_Status_c2f08(&status, memset(&modern, 0, sizeof modern));
    MPI_Status_f082f(&modern, memset(array, 0, sizeof array));
    MPI_Status_f2c(array, memset(&status, 0, sizeof status));
    EXPECT_ERROR(MPI_Status_c2f(MPI_STATUS_IGNORE, array), MPI_ERR_ARG, "MPI_STATUS_IGNORE");
    EXPECT_ERROR(MPI_Status_f2c(MPI_F_STATUS_IGNORE, &status), MPI_ERR_ARG, "MPI_STATUS_IGNORE");
#endif

    int fields[4];
    MPI_Count count;
    MPI_Status_get_source(&status, &fields[0]);
    MPI_Status_get_tag(&status, &fields[1]);
    MPI_Status_get_error(&status, &fields[2]);
    MPI_Test_cancelled(&status, &fields[3]);
    MPI_Get_count_c(&status, MPI_BYTE, &count);
    EXPECT(fields[0] == 11 && fields[1] == 12 && fields[2] == 13 && fields[3] == 1);
    EXPECT_EQUAL(count, huge);
}
