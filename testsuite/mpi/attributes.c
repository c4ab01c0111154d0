// ranks: 2
// transports: shm
#include "harness.h"

#include <limits.h>

/* Values point at letters, and each deletion adds its letter here. */
static char deleted[20];
static int outcome = MPI_SUCCESS;

static int note_deletion(void* value)
{
    if (outcome == MPI_SUCCESS) {
        strncat(deleted, value, 1);
    }
    return outcome;
}

static const char* deletions(void)
{
    static char letters[sizeof deleted];
    strcpy(letters, deleted);
    deleted[0] = '\0';
    return letters;
}

static int delete_from_comm(MPI_Comm comm, int keyval, void* value, void* state)
{
    int found;
    void* still_there;
    MPI_Comm_get_attr(comm, keyval, &still_there, &found);
    EXPECT(found && still_there == value && state == deleted);
    return note_deletion(value);
}

static int delete_from_type(MPI_Datatype type, int keyval, void* value, void* state)
{
    (void)type, (void)keyval, (void)state;
    return note_deletion(value);
}

/* The copy is the next letter. After the last there is none, and '!' fails. */
static int copy_next_letter(MPI_Comm comm, int keyval, void* state, void* value, void* copy, int* wanted)
{
    (void)comm, (void)keyval, (void)state;
    *(char**)copy = (char*)value + 1;
    *wanted = ((char*)value)[1] != '\0';
    return ((char*)value)[1] == '!' ? MPI_ERR_INTERN : MPI_SUCCESS;
}

static int new_keyval(MPI_Comm_copy_attr_function* copy)
{
    int keyval;
    MPI_Comm_create_keyval(copy, delete_from_comm, &keyval, deleted);
    return keyval;
}

static int predefined_value(int keyval)
{
    int* value;
    int found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, keyval, &value, &found);
    EXPECT(found);
    return *value;
}

CASE(replacing_or_deleting_a_value_runs_its_callback)
{
    int keyval = new_keyval(MPI_COMM_NULL_COPY_FN);
    char* value;
    int found;
    MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, "a");
    MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, "b");
    MPI_Comm_get_attr(MPI_COMM_WORLD, keyval, &value, &found);
    EXPECT(found && *value == 'b');
    MPI_Comm_delete_attr(MPI_COMM_WORLD, keyval);
    MPI_Comm_delete_attr(MPI_COMM_WORLD, keyval);
    MPI_Comm_get_attr(MPI_COMM_WORLD, keyval, &value, &found);
    EXPECT(!found);
    EXPECT_TEXT(deletions(), "ab");
    MPI_Comm_free_keyval(&keyval);
    EXPECT_EQUAL(keyval, MPI_KEYVAL_INVALID);
}

CASE(a_duplicate_gets_what_the_callbacks_copy_and_freeing_deletes_the_newest_first)
{
    int keyvals[] = {new_keyval(MPI_COMM_DUP_FN), new_keyval(copy_next_letter), new_keyval(copy_next_letter),
                     new_keyval(MPI_COMM_NULL_COPY_FN)};
    char* values[] = {"a", "bB", "c", "d"};
    MPI_Comm comm;
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int i = LENGTH(keyvals) - 1; i >= 0; i--) {
        MPI_Comm_set_attr(comm, keyvals[i], values[i]);
        MPI_Comm_free_keyval(&keyvals[i]);
    }
    MPI_Comm_dup(comm, &copy);
    MPI_Comm_free(&comm);
    EXPECT_TEXT(deletions(), "abcd");
    MPI_Comm_free(&copy);
    EXPECT_TEXT(deletions(), "aB");
}

CASE(a_failed_callback_fails_the_call_and_loses_nothing)
{
    int keyvals[] = {new_keyval(copy_next_letter), new_keyval(copy_next_letter)};
    MPI_Comm comm;
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_set_attr(comm, keyvals[0], "aA");
    MPI_Comm_set_attr(comm, keyvals[1], "b!");
    EXPECT_ERROR(MPI_Comm_dup(comm, &copy), MPI_ERR_INTERN, "the copy function");
    EXPECT_TEXT(deletions(), "A");

    outcome = MPI_ERR_UNKNOWN;
    EXPECT_ERROR(MPI_Comm_set_attr(comm, keyvals[0], "x"), MPI_ERR_UNKNOWN, "the delete function");
    EXPECT_ERROR(MPI_Comm_free(&comm), MPI_ERR_UNKNOWN, "the delete function");
    outcome = MPI_SUCCESS;
    MPI_Comm_free(&comm);
    EXPECT_TEXT(deletions(), "ba");
    MPI_Comm_free_keyval(&keyvals[0]);
    MPI_Comm_free_keyval(&keyvals[1]);
}

CASE(a_datatype_keeps_its_attributes_until_its_last_handle_is_freed)
{
    int keyval;
    char* value;
    int found;
    MPI_Datatype type;
    MPI_Datatype copy;
    MPI_Datatype alias;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, delete_from_type, &keyval, NULL);
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_set_attr(type, keyval, "a");
    MPI_Type_dup(type, &copy);
    MPI_Type_get_contents(copy, 0, 0, 1, NULL, NULL, &alias);
    MPI_Type_free(&alias);
    EXPECT_TEXT(deletions(), "");

    MPI_Type_get_attr(copy, keyval, &value, &found);
    EXPECT(found && *value == 'a');
    MPI_Type_delete_attr(copy, keyval);
    MPI_Type_free_keyval(&keyval);
    MPI_Type_free(&type);
    MPI_Type_free(&copy);
    EXPECT_TEXT(deletions(), "aa");
}

CASE(the_deprecated_calls_share_keys_with_the_new_ones)
{
    int keyval;
    char* value;
    int found;
    MPI_Keyval_create(MPI_NULL_COPY_FN, delete_from_comm, &keyval, deleted);
    MPI_Attr_put(MPI_COMM_SELF, keyval, "a");
    MPI_Attr_get(MPI_COMM_SELF, keyval, &value, &found);
    EXPECT(found && *value == 'a');
    MPI_Attr_delete(MPI_COMM_SELF, keyval);
    MPI_Keyval_free(&keyval);
    EXPECT_TEXT(deletions(), "a");
}

CASE(the_predefined_attributes_describe_the_job)
{
    int error_class;
    MPI_Add_error_class(&error_class);
    EXPECT(predefined_value(MPI_LASTUSEDCODE) >= error_class);
    EXPECT_EQUAL(predefined_value(MPI_TAG_UB), INT_MAX);
    EXPECT_EQUAL(predefined_value(MPI_HOST), MPI_PROC_NULL);
    EXPECT_EQUAL(predefined_value(MPI_IO), MPI_ANY_SOURCE);
    EXPECT_EQUAL(predefined_value(MPI_WTIME_IS_GLOBAL), 0);
    EXPECT(predefined_value(MPI_UNIVERSE_SIZE) >= size);
    EXPECT_EQUAL(predefined_value(MPI_APPNUM), 0);
}

CASE(wrong_keys_are_refused)
{
    int keyval = new_keyval(MPI_COMM_NULL_COPY_FN);
    const int stale = keyval;
    EXPECT_ERROR(MPI_Type_set_attr(MPI_INT, keyval, NULL), MPI_ERR_KEYVAL, "not created for a datatype");
    MPI_Comm_free_keyval(&keyval);
    EXPECT_ERROR(MPI_Comm_set_attr(MPI_COMM_WORLD, stale, NULL), MPI_ERR_KEYVAL, "has been freed");
    EXPECT_ERROR(MPI_Comm_free_keyval(&keyval), MPI_ERR_KEYVAL, "MPI_KEYVAL_INVALID");
    EXPECT_ERROR(MPI_Comm_delete_attr(MPI_COMM_WORLD, MPI_TAG_UB), MPI_ERR_KEYVAL, "predefined");
}

static int meet_during_finalize(MPI_Comm comm, int keyval, void* value, void* state)
{
    (void)comm, (void)keyval, (void)state;
    MPI_Barrier(MPI_COMM_WORLD);
    return note_deletion(value);
}

static void check_deletions_at_exit(void)
{
    if (strcmp(deletions(), "baw") != 0) {
        fputs("MPI_Finalize did not delete the attributes in order\n", stderr);
    }
}

CASE(finalize_deletes_the_attributes_of_self_and_then_of_world_while_mpi_still_works)
{
    const MPI_Comm comms[] = {MPI_COMM_SELF, MPI_COMM_WORLD, MPI_COMM_SELF};
    char* values[] = {"a", "w", "b"};
    for (int i = 0; i < LENGTH(comms); i++) {
        int keyval;
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, meet_during_finalize, &keyval, NULL);
        MPI_Comm_set_attr(comms[i], keyval, values[i]);
        MPI_Comm_free_keyval(&keyval);
    }
    atexit(check_deletions_at_exit);
}
