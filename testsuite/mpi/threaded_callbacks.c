// ranks: 2
// transports: shm
/* Each callback waits for another thread's MPI call, as one does that needs an interpreter's lock. */
#define _GNU_SOURCE
#define THREAD_LEVEL MPI_THREAD_MULTIPLE
#include "files.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

static atomic_int visits;

/* What the next bystander does besides. */
static void (*_Atomic pending_task)(void);

static void* stand_by(void* unused)
{
    int flag;
    void (*const task)(void) = atomic_exchange(&pending_task, NULL);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &flag, MPI_STATUS_IGNORE);
    if (task != NULL) {
        task();
    }
    return unused;
}

static int await_bystander(void)
{
    pthread_t thread;
    const struct timespec deadline = {time(NULL) + 60, 0};
    pthread_create(&thread, NULL, stand_by, NULL);
    if (pthread_timedjoin_np(thread, NULL, &deadline) != 0) {
        FAIL("another thread cannot enter the library during the callback");
    }
    visits++;
    return MPI_SUCCESS;
}

static int take_visits(void)
{
    return atomic_exchange(&visits, 0);
}

static void add(void* in, void* in_and_out, int* count, MPI_Datatype* type)
{
    int bytes;
    await_bystander();
    MPI_Type_size(*type, &bytes);
    EXPECT(*count == 1 && bytes == sizeof(int));
    *(int*)in_and_out += *(int*)in;
}

CASE(an_operator_lets_threads_in_in_every_form_of_reduction)
{
    const int own = rank + 1;
    int sums[4] = {10};
    MPI_Op op;
    MPI_Request requests[2];
    MPI_Op_create(add, 1, &op);
    MPI_Reduce_local(&own, &sums[0], 1, MPI_INT, op);
    MPI_Allreduce(&own, &sums[1], 1, MPI_INT, op, WORLD);
    MPI_Iallreduce(&own, &sums[2], 1, MPI_INT, op, WORLD, &requests[0]);
    MPI_Allreduce_init(&own, &sums[3], 1, MPI_INT, op, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Op_free(&op);
    MPI_Start(&requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[1]);
    EXPECT(sums[0] == 10 + own && sums[1] == 3 && sums[2] == 3 && sums[3] == 3);
    EXPECT_EQUAL(take_visits(), 4);
}

static MPI_Op shared_op;
static MPI_Datatype shared_type;
static MPI_Comm shared_comm;
static MPI_Request shared_request;
static int shared_key;

/* An attribute's value is the number of times that it has been deleted. */
static int copy_value(MPI_Comm comm, int key, void* state, void* in, void* out, int* flag)
{
    (void)comm, (void)key, (void)state;
    *(void**)out = in;
    *flag = 1;
    return await_bystander();
}

static int delete_value(void* value)
{
    ++*(int*)value;
    return await_bystander();
}

static int delete_comm_value(MPI_Comm comm, int key, void* value, void* state)
{
    (void)comm, (void)key, (void)state;
    return delete_value(value);
}

static int delete_type_value(MPI_Datatype type, int key, void* value, void* state)
{
    (void)type, (void)key, (void)state;
    return delete_value(value);
}

static int delete_window_value(MPI_Win win, int key, void* value, void* state)
{
    (void)win, (void)key, (void)state;
    return delete_value(value);
}

static void free_operator_and_datatype(void)
{
    MPI_Op_free(&shared_op);
    MPI_Type_free(&shared_type);
}

CASE(another_thread_may_free_what_a_running_operator_uses)
{
    int deletions = 0;
    int sum = rank + 1;
    MPI_Type_contiguous(1, MPI_INT, &shared_type);
    MPI_Type_commit(&shared_type);
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, delete_type_value, &shared_key, NULL);
    MPI_Type_set_attr(shared_type, shared_key, &deletions);
    MPI_Type_free_keyval(&shared_key);
    MPI_Op_create(add, 1, &shared_op);
    pending_task = free_operator_and_datatype;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, shared_type, shared_op, WORLD);
    EXPECT(sum == 3 && deletions == 1 && take_visits() == 2);
}

CASE(attribute_functions_let_threads_in)
{
    int deletions = 0;
    MPI_Comm copy;
    MPI_Win win;
    MPI_Comm_create_keyval(copy_value, delete_comm_value, &shared_key, NULL);
    MPI_Comm_set_attr(WORLD, shared_key, &deletions);
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_free(&copy);
    MPI_Comm_idup(WORLD, &copy, &shared_request);
    MPI_Wait(&shared_request, MPI_STATUS_IGNORE);
    MPI_Comm_free(&copy);
    MPI_Comm_delete_attr(WORLD, shared_key);
    MPI_Comm_free_keyval(&shared_key);
    EXPECT(deletions == 3 && take_visits() == 5);

    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, delete_window_value, &shared_key, NULL);
    MPI_Win_set_attr(win, shared_key, &deletions);
    MPI_Win_free(&win);
    MPI_Win_free_keyval(&shared_key);
    EXPECT(deletions == 4 && take_visits() == 1);
}

static int values[3];

static void set_second_value(void)
{
    MPI_Comm_set_attr(shared_comm, shared_key, &values[1]);
}

static void duplicate_and_delete(void)
{
    MPI_Comm copy;
    void* value;
    int found;
    MPI_Comm_dup(shared_comm, &copy);
    MPI_Comm_free(&copy);
    MPI_Comm_delete_attr(shared_comm, shared_key);
    MPI_Comm_get_attr(shared_comm, shared_key, &value, &found);
    EXPECT(!found);
}

CASE(a_value_that_two_threads_replace_or_delete_at_once_is_deleted_once)
{
    void* value;
    int found;
    MPI_Comm_dup(MPI_COMM_SELF, &shared_comm);
    MPI_Comm_create_keyval(copy_value, delete_comm_value, &shared_key, NULL);
    MPI_Comm_set_attr(shared_comm, shared_key, &values[0]);
    pending_task = set_second_value;
    MPI_Comm_set_attr(shared_comm, shared_key, &values[2]);
    EXPECT(values[0] == 1 && values[1] == 1 && values[2] == 0);

    pending_task = set_second_value;
    MPI_Comm_delete_attr(shared_comm, shared_key);
    MPI_Comm_get_attr(shared_comm, shared_key, &value, &found);
    EXPECT(found && value == &values[1] && values[2] == 1);

    pending_task = duplicate_and_delete;
    MPI_Comm_delete_attr(shared_comm, shared_key);
    MPI_Comm_free(&shared_comm);
    MPI_Comm_free_keyval(&shared_key);
    EXPECT(values[1] == 2 && take_visits() == 4);
}

static void on_comm_error(MPI_Comm* comm, int* code, ...)
{
    (void)comm, (void)code;
    await_bystander();
}

static void on_file_error(MPI_File* file, int* code, ...)
{
    (void)file, (void)code;
    await_bystander();
}

static void on_session_error(MPI_Session* session, int* code, ...)
{
    (void)session, (void)code;
    await_bystander();
}

static void free_communicator(void)
{
    MPI_Comm_free(&shared_comm);
}

CASE(error_handlers_let_threads_in)
{
    MPI_Errhandler handler;
    MPI_Comm_dup(MPI_COMM_SELF, &shared_comm);
    MPI_Comm_create_errhandler(on_comm_error, &handler);
    MPI_Comm_set_errhandler(shared_comm, handler);
    MPI_Errhandler_free(&handler);
    MPI_Comm_call_errhandler(shared_comm, MPI_ERR_OTHER);
    pending_task = free_communicator;
    EXPECT(MPI_Send(NULL, 0, MPI_INT, 99, 0, shared_comm) != MPI_SUCCESS);

    MPI_File_create_errhandler(on_file_error, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    EXPECT(MPI_File_delete("no/such/file", MPI_INFO_NULL) != MPI_SUCCESS);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    MPI_Errhandler_free(&handler);

    MPI_Session_create_errhandler(on_session_error, &handler);
    EXPECT(MPI_Session_init(MPI_INFO_NULL, handler, NULL) != MPI_SUCCESS);
    MPI_Errhandler_free(&handler);
    EXPECT_EQUAL(take_visits(), 4);
}

static int query_request(void* state, MPI_Status* status)
{
    (void)state, (void)status;
    return await_bystander();
}

static int free_request(void* state)
{
    (void)state;
    return await_bystander();
}

static int cancel_request(void* state, int is_complete)
{
    (void)state, (void)is_complete;
    return await_bystander();
}

static void complete_and_wait(void)
{
    MPI_Grequest_complete(shared_request);
    MPI_Wait(&shared_request, MPI_STATUS_IGNORE);
}

CASE(another_thread_may_end_a_generalized_request_while_it_is_being_cancelled)
{
    MPI_Grequest_start(query_request, free_request, cancel_request, NULL, &shared_request);
    MPI_Request same = shared_request;
    pending_task = complete_and_wait;
    MPI_Cancel(&same);
    EXPECT(shared_request == MPI_REQUEST_NULL && take_visits() == 3);
}

static int negate(const int* from, int* to, int count)
{
    for (int index = 0; index < count; index++) {
        to[index] = -from[index];
    }
    return await_bystander();
}

static int read_ints(void* own, MPI_Datatype type, int count, void* stored, MPI_Offset first, void* state)
{
    (void)type, (void)state;
    return negate(stored, (int*)own + first, count);
}

static int write_ints(void* own, MPI_Datatype type, int count, void* stored, MPI_Offset first, void* state)
{
    (void)type, (void)state;
    return negate((int*)own + first, stored, count);
}

static int give_extent(MPI_Datatype type, MPI_Aint* extent, void* state)
{
    (void)type, (void)state;
    *extent = sizeof(int);
    return await_bystander();
}

CASE(a_representations_functions_let_threads_in)
{
    const int own = rank + 1;
    int stored[2];
    int again = 0;
    MPI_File file = new_file(MPI_INFO_NULL);
    MPI_Register_datarep("negated", read_ints, write_ints, give_extent, NULL);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "negated", MPI_INFO_NULL);
    EXPECT(take_visits() > 0);
    MPI_File_write_at(file, rank, &own, 1, MPI_INT, MPI_STATUS_IGNORE);
    EXPECT(peek(stored, sizeof stored) == sizeof stored && stored[rank] == -own);
    MPI_File_iread_at_all(file, rank, &again, 1, MPI_INT, &shared_request);
    MPI_Wait(&shared_request, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    EXPECT(again == own && take_visits() >= 2);
}

static MPI_T_event_registration registration;

/* The size of each datatype that was committed, and then -1 once the registration has been freed. */
static MPI_Count history[3];
static int history_length;

static void on_commit(MPI_T_event_instance instance, MPI_T_event_registration handle, MPI_T_cb_safety safety,
                      void* data)
{
    (void)handle, (void)safety, (void)data;
    await_bystander();
    MPI_T_event_read(instance, 0, &history[history_length++]);
}

static void on_freed(MPI_T_event_registration handle, MPI_T_cb_safety safety, void* data)
{
    (void)handle, (void)safety, (void)data;
    await_bystander();
    history[history_length++] = -1;
}

static void commit_bytes(int count)
{
    MPI_Datatype type;
    MPI_Type_contiguous(count, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    MPI_Type_free(&type);
}

static void commit_and_free_registration(void)
{
    commit_bytes(7);
    MPI_T_event_handle_free(registration, NULL, on_freed);
}

CASE(a_tools_callbacks_let_threads_in_and_still_run_one_at_a_time_in_order)
{
    int number;
    MPI_T_init_thread(MPI_THREAD_MULTIPLE, &number);
    MPI_T_event_get_index("datatype_commit", &number);
    MPI_T_event_handle_alloc(number, NULL, MPI_INFO_NULL, &registration);
    MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_NONE, MPI_INFO_NULL, NULL, on_commit);
    pending_task = commit_and_free_registration;
    commit_bytes(5);
    MPI_T_finalize();
    EXPECT(history[0] == 5 && history[1] == 7 && history[2] == -1 && take_visits() == 3);
}

#ifndef MPI_ABI_VERSION
int MPIX_Op_create_x(void (*)(void*, void*, MPI_Count, MPI_Datatype, void*), void (*)(void*), int, void*,
                     MPI_Op*);
int MPIX_Comm_create_errhandler_x(void (*)(MPI_Comm, int, void*), void (*)(void*), void*, MPI_Errhandler*);

static void add_with_state(void* in, void* in_and_out, MPI_Count count, MPI_Datatype type, void* state)
{
    (void)state;
    add(in, in_and_out, &(int){(int)count}, &type);
}

static void on_error_with_state(MPI_Comm comm, int code, void* state)
{
    (void)state;
    on_comm_error(&comm, &code);
}

static void destroy_state(void* destructions)
{
    delete_value(destructions);
}

CASE(the_callbacks_with_a_state_and_their_destructors_let_threads_in)
{
    int destructions = 0;
    int sum = rank + 1;
    MPI_Errhandler handler;
    MPIX_Op_create_x(add_with_state, destroy_state, 1, &destructions, &shared_op);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, shared_op, WORLD, &shared_request);
    MPI_Op_free(&shared_op);
    MPI_Wait(&shared_request, MPI_STATUS_IGNORE);
    EXPECT(sum == 3 && destructions == 1);

    MPI_Comm_dup(MPI_COMM_SELF, &shared_comm);
    MPIX_Comm_create_errhandler_x(on_error_with_state, destroy_state, &destructions, &handler);
    MPI_Comm_set_errhandler(shared_comm, handler);
    MPI_Errhandler_free(&handler);
    MPI_Comm_call_errhandler(shared_comm, MPI_ERR_OTHER);
    MPI_Comm_free(&shared_comm);
    EXPECT(destructions == 2 && take_visits() == 4);
}
#endif
