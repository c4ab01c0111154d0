// ranks: 2
// transports: shm
// settings: MOOR_UNEXPECTED_LIMIT=7
#include "harness.h"

#define EXPECT_OK(call) EXPECT_EQUAL(call, MPI_SUCCESS)

static int early_outcomes[4];

static MPI_T_cvar_handle control(const char* name)
{
    int index;
    int count;
    MPI_T_cvar_handle handle = MPI_T_CVAR_HANDLE_NULL;
    MPI_T_cvar_get_index(name, &index);
    MPI_T_cvar_handle_alloc(index, NULL, &handle, &count);
    return handle;
}

/* The job is launched to use shared memory, and each rank moves it to the network. */
__attribute__((constructor)) static void before_init(void)
{
    int number;
    early_outcomes[0] = MPI_T_cvar_get_num(&number);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &number);
    early_outcomes[1] = MPI_T_cvar_write(control("MOOR_IFACE"), "lo");
    early_outcomes[2] = MPI_T_cvar_write(control("MOOR_SHM"), &(int){2});
    if (early_outcomes[1] == MPI_SUCCESS) {
        early_outcomes[3] = MPI_T_cvar_write(control("MOOR_SHM"), &(int){0});
    }
}

static MPI_T_pvar_session session;

static MPI_T_pvar_handle meter(const char* name, int variable_class)
{
    int index;
    int count;
    MPI_T_pvar_handle handle;
    EXPECT_OK(MPI_T_pvar_get_index(name, variable_class, &index));
    EXPECT_OK(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    EXPECT_EQUAL(count, 1);
    return handle;
}

static unsigned long long reading(MPI_T_pvar_handle handle)
{
    unsigned long long value;
    EXPECT_OK(MPI_T_pvar_read(session, handle, &value));
    return value;
}

static void exchange_1000_bytes(void)
{
    char bytes[1000] = {0};
    MPI_Sendrecv_replace(bytes, sizeof bytes, MPI_BYTE, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
}

CASE(settings_are_written_before_init_and_read_at_any_time)
{
    EXPECT(early_outcomes[0] == MPI_T_ERR_NOT_INITIALIZED && early_outcomes[1] == MPI_SUCCESS);
    EXPECT(early_outcomes[2] == MPI_T_ERR_INVALID && early_outcomes[3] == MPI_SUCCESS);

    char text[512];
    int number;
    EXPECT_OK(MPI_T_cvar_read(control("MOOR_IFACE"), text));
    EXPECT_TEXT(text, "lo");
    MPI_T_cvar_handle handle = control("MOOR_UNEXPECTED_LIMIT");
    const MPI_T_cvar_handle stale = handle;
    EXPECT_OK(MPI_T_cvar_read(handle, &number));
    EXPECT_EQUAL(number, 7);
    EXPECT_EQUAL(MPI_T_cvar_write(handle, &number), MPI_T_ERR_CVAR_SET_NEVER);
    EXPECT_EQUAL(MPI_T_cvar_read(handle, NULL), MPI_T_ERR_INVALID);
    EXPECT_OK(MPI_T_cvar_handle_free(&handle));
    EXPECT_EQUAL(MPI_T_cvar_read(stale, &number), MPI_T_ERR_INVALID_HANDLE);
    EXPECT_EQUAL(MPI_T_cvar_get_index("MOOR_NONE", &number), MPI_T_ERR_INVALID_NAME);
}

CASE(a_switch_has_an_enumeration_and_text_is_cut_to_its_buffer)
{
    int index;
    char name[5];
    int length = sizeof name;
    int help_length = 0;
    MPI_Datatype type;
    MPI_T_enum values;
    int scope;
    MPI_T_cvar_get_index("MOOR_SHM", &index);
    EXPECT_OK(
        MPI_T_cvar_get_info(index, name, &length, NULL, &type, &values, NULL, &help_length, NULL, &scope));
    EXPECT_EQUAL(scope, MPI_T_SCOPE_READONLY);
    EXPECT(strcmp(name, "MOOR") == 0 && length == 5 && help_length > 20 && type == MPI_INT);

    int number;
    EXPECT_OK(MPI_T_enum_get_info(values, &number, NULL, NULL));
    EXPECT_EQUAL(number, 2);
    EXPECT_OK(MPI_T_enum_get_item(values, 1, &number, name, &length));
    EXPECT(number == 1 && strcmp(name, "on") == 0 && length == 3);
    EXPECT_EQUAL(MPI_T_enum_get_item(values, 2, &number, name, &length), MPI_T_ERR_INVALID_INDEX);
    EXPECT_EQUAL(MPI_T_enum_get_info(MPI_T_ENUM_NULL, &number, NULL, NULL), MPI_T_ERR_INVALID_HANDLE);
}

CASE(the_categories_hold_every_variable_and_event)
{
    int totals[4];
    int root;
    int children[10];
    MPI_T_cvar_get_num(&totals[0]);
    MPI_T_pvar_get_num(&totals[1]);
    MPI_T_event_get_num(&totals[2]);
    MPI_T_category_get_num(&totals[3]);
    EXPECT_OK(MPI_T_category_get_index("moor", &root));
    EXPECT_OK(MPI_T_category_get_categories(root, LENGTH(children), children));

    int (*const list[])(int, int, int*) = {MPI_T_category_get_cvars, MPI_T_category_get_pvars,
                                           MPI_T_category_get_events};
    for (int child = 0; child < totals[3] - 1; child++) {
        int counts[3];
        EXPECT_OK(
            MPI_T_category_get_info(children[child], NULL, NULL, NULL, NULL, &counts[0], &counts[1], NULL));
        EXPECT_OK(MPI_T_category_get_num_events(children[child], &counts[2]));
        for (int kind = 0; kind < 3; kind++) {
            int indices[] = {-1, -1, -1};
            EXPECT_OK(list[kind](children[child], 2, indices));
            EXPECT(indices[1] == (counts[kind] != 0 ? 1 : -1) && indices[2] == -1);
            totals[kind] -= counts[kind];
        }
    }
    EXPECT(totals[0] == 0 && totals[1] == 0 && totals[2] == 0);
    EXPECT_OK(MPI_T_category_changed(&root));
    EXPECT_EQUAL(MPI_T_category_get_num_events(totals[3], &root), MPI_T_ERR_INVALID_INDEX);
}

CASE(a_counter_runs_only_between_start_and_stop)
{
    EXPECT_OK(MPI_T_pvar_session_create(&session));
    MPI_T_pvar_handle bytes = meter("network_bytes", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle local_bytes = meter("shm_bytes", MPI_T_PVAR_CLASS_COUNTER);
    exchange_1000_bytes();
    EXPECT_EQUAL(reading(bytes), 0);

    EXPECT_OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    exchange_1000_bytes();
    EXPECT_OK(MPI_T_pvar_stop(session, bytes));
    exchange_1000_bytes();
    unsigned long long value;
    EXPECT_OK(MPI_T_pvar_readreset(session, bytes, &value));
    EXPECT(value >= 1000 && value < 2000 && reading(bytes) == 0 && reading(local_bytes) == 0);

    EXPECT_OK(MPI_T_pvar_write(session, local_bytes, &value));
    EXPECT_EQUAL(reading(local_bytes), value);
    EXPECT_OK(MPI_T_pvar_reset(session, local_bytes));
    EXPECT_EQUAL(reading(local_bytes), 0);
    EXPECT_OK(MPI_T_pvar_handle_free(session, &bytes));
    EXPECT_EQUAL(MPI_T_pvar_start(session, bytes), MPI_T_ERR_INVALID_HANDLE);
}

CASE(the_bytes_of_a_job_with_one_rail_are_all_on_the_first)
{
    MPI_T_pvar_handle all = meter("network_bytes", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle first = meter("rail0_bytes", MPI_T_PVAR_CLASS_COUNTER);
    MPI_T_pvar_handle last = meter("rail7_bytes", MPI_T_PVAR_CLASS_COUNTER);
    EXPECT_OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    exchange_1000_bytes();
    EXPECT(reading(first) >= 1000 && reading(first) == reading(all) && reading(last) == 0);
}

CASE(a_level_follows_its_queue_and_cannot_be_stopped)
{
    int index;
    int facts[3];
    MPI_T_pvar_get_index("posted_receives", MPI_T_PVAR_CLASS_LEVEL, &index);
    EXPECT_OK(MPI_T_pvar_get_info(index, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, &facts[0],
                                  &facts[1], &facts[2]));
    EXPECT(facts[0] && facts[1] && !facts[2]);

    MPI_Request request;
    MPI_T_pvar_handle posted = meter("posted_receives", MPI_T_PVAR_CLASS_LEVEL);
    MPI_Irecv(NULL, 0, MPI_INT, rank, 5, MPI_COMM_WORLD, &request);
    EXPECT_EQUAL(reading(posted), 1);
    MPI_Send(NULL, 0, MPI_INT, rank, 5, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(reading(posted), 0);
    EXPECT_EQUAL(MPI_T_pvar_stop(session, posted), MPI_T_ERR_PVAR_NO_STARTSTOP);
    EXPECT_EQUAL(MPI_T_pvar_reset(session, posted), MPI_T_ERR_PVAR_NO_WRITE);

    double seconds = 1.5;
    MPI_T_pvar_handle asleep = meter("time_asleep", MPI_T_PVAR_CLASS_TIMER);
    EXPECT_OK(MPI_T_pvar_write(session, asleep, &seconds));
    seconds = 0;
    EXPECT_OK(MPI_T_pvar_read(session, asleep, &seconds));
    EXPECT(seconds == 1.5);

    EXPECT_OK(MPI_T_pvar_session_free(&session));
    EXPECT_EQUAL(MPI_T_pvar_read(session, posted, &seconds), MPI_T_ERR_INVALID_SESSION);
}

struct observation {
    MPI_Count elements[3];
    MPI_Count second;
    MPI_Count time;
    int source;
    int times_freed;
};

static void observe(MPI_T_event_instance instance, MPI_T_event_registration registration,
                    MPI_T_cb_safety safety, void* data)
{
    struct observation* seen = data;
    (void)registration, (void)safety;
    EXPECT_OK(MPI_T_event_copy(instance, seen->elements));
    EXPECT_OK(MPI_T_event_read(instance, 1, &seen->second));
    EXPECT_OK(MPI_T_event_get_timestamp(instance, &seen->time));
    EXPECT_OK(MPI_T_event_get_source(instance, &seen->source));
}

static void note_freeing(MPI_T_event_registration registration, MPI_T_cb_safety safety, void* data)
{
    (void)registration, (void)safety;
    ((struct observation*)data)->times_freed++;
}

static MPI_T_event_registration watch(const char* name, struct observation* seen)
{
    int index;
    MPI_T_event_registration registration;
    EXPECT_OK(MPI_T_event_get_index(name, &index));
    EXPECT_OK(MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &registration));
    EXPECT_OK(
        MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_NONE, MPI_INFO_NULL, seen, observe));
    return registration;
}

CASE(an_event_reaches_only_its_own_callbacks_with_its_data_and_time)
{
    struct observation commits = {0};
    struct observation errors = {0};
    MPI_T_event_registration registrations[] = {watch("datatype_commit", &commits), watch("error", &errors)};
    MPI_Count before;
    MPI_Count after;
    MPI_Datatype type;
    EXPECT_OK(MPI_T_source_get_timestamp(0, &before));
    MPI_Type_vector(2, 1, 3, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Type_free(&type);
    EXPECT_OK(MPI_T_source_get_timestamp(commits.source, &after));
    EXPECT(commits.elements[0] == 8 && commits.second == 16 && commits.elements[2] == 0);
    EXPECT(before <= commits.time && commits.time <= after && errors.time == 0);

    EXPECT_ERROR(MPI_Type_commit(&type), MPI_ERR_TYPE, "null");
    EXPECT_EQUAL(errors.second, MPI_ERR_TYPE);

    EXPECT_OK(MPI_T_event_handle_free(registrations[0], NULL, NULL));
    EXPECT_OK(MPI_T_event_handle_free(registrations[1], &errors, note_freeing));
    EXPECT_ERROR(MPI_Type_commit(NULL), MPI_ERR_ARG, "null");
    EXPECT(errors.second == MPI_ERR_TYPE && errors.times_freed == 1);
    EXPECT_EQUAL(MPI_T_event_set_dropped_handler(registrations[1], NULL), MPI_T_ERR_INVALID_HANDLE);
}

CASE(events_and_their_source_describe_themselves_and_use_no_hints)
{
    int number;
    MPI_Count ticks;
    MPI_T_source_order order;
    MPI_Info infos[4];
    EXPECT_OK(MPI_T_source_get_num(&number));
    EXPECT_OK(MPI_T_source_get_info(number - 1, NULL, NULL, NULL, NULL, &order, &ticks, NULL, &infos[0]));
    EXPECT(order == MPI_T_SOURCE_ORDERED && ticks == 1000000000);

    int index;
    MPI_Datatype types[] = {MPI_BYTE, MPI_BYTE, MPI_BYTE};
    MPI_Aint places[2];
    number = 2;
    MPI_T_event_get_index("datatype_commit", &index);
    EXPECT_OK(MPI_T_event_get_info(index, NULL, NULL, NULL, types, places, &number, NULL, &infos[1], NULL,
                                   NULL, NULL));
    EXPECT(number == 3 && types[1] == MPI_COUNT && types[2] == MPI_BYTE && places[1] == sizeof(MPI_Count));

    MPI_T_event_registration registration = watch("error", NULL);
    EXPECT_OK(MPI_T_event_handle_set_info(registration, MPI_INFO_ENV));
    EXPECT_OK(MPI_T_event_handle_get_info(registration, &infos[2]));
    EXPECT_OK(MPI_T_event_callback_set_info(registration, MPI_T_CB_REQUIRE_NONE, MPI_INFO_ENV));
    EXPECT_OK(MPI_T_event_callback_get_info(registration, MPI_T_CB_REQUIRE_NONE, &infos[3]));
    for (int i = 0; i < LENGTH(infos); i++) {
        MPI_Info_get_nkeys(infos[i], &number);
        EXPECT_EQUAL(number, 0);
        MPI_Info_free(&infos[i]);
    }
}

CASE(the_last_finalize_frees_every_handle)
{
    int number;
    MPI_T_cvar_handle handle = control("MOOR_SHM");
    EXPECT_OK(MPI_T_init_thread(MPI_THREAD_MULTIPLE, &number));
    EXPECT_EQUAL(number, MPI_THREAD_MULTIPLE);
    EXPECT_OK(MPI_T_finalize());
    EXPECT_OK(MPI_T_cvar_read(handle, &number));
    EXPECT_OK(MPI_T_finalize());
    EXPECT_EQUAL(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);

    EXPECT_OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &number));
    EXPECT_EQUAL(MPI_T_cvar_read(handle, &number), MPI_T_ERR_INVALID_HANDLE);
    EXPECT_OK(MPI_T_finalize());
}
