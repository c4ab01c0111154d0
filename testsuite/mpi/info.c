// ranks: 2
// transports: shm
#include "harness.h"

#include <unistd.h>

static MPI_Info early;

__attribute__((constructor)) static void before_init(void)
{
    MPI_Info_create(&early);
    MPI_Info_set(early, "made", "early");
}

/* "unset" if there is no such key. */
static const char* value_of(MPI_Info info, const char* key)
{
    static char value[MPI_MAX_INFO_VAL + 1];
    int length = sizeof value;
    int found;
    MPI_Info_get_string(info, key, &length, value, &found);
    return found ? value : "unset";
}

CASE(an_info_object_from_before_init_is_still_good)
{
    EXPECT_TEXT(value_of(early, "made"), "early");
    MPI_Info_free(&early);
    EXPECT(early == MPI_INFO_NULL);
}

CASE(keys_keep_their_order_and_a_copy_is_independent)
{
    MPI_Info info;
    MPI_Info copy;
    MPI_Info_create(&info);
    MPI_Info_set(info, "z", "1");
    MPI_Info_set(info, "Z", "2");
    MPI_Info_set(info, "a", "");
    MPI_Info_set(info, "z", "4");
    MPI_Info_dup(info, &copy);
    MPI_Info_delete(info, "Z");
    EXPECT_TEXT(value_of(info, "Z"), "unset");
    EXPECT_TEXT(value_of(info, "a"), "");
    EXPECT_TEXT(value_of(info, "z"), "4");
    MPI_Info_free(&info);

    int keys;
    char key[MPI_MAX_INFO_KEY + 1];
    MPI_Info_get_nkeys(copy, &keys);
    EXPECT_EQUAL(keys, 3);
    for (int i = 0; i < keys; i++) {
        MPI_Info_get_nthkey(copy, i, key);
        EXPECT(key[0] == "zZa"[i] && key[1] == '\0');
    }
    EXPECT_ERROR(MPI_Info_get_nthkey(copy, 3, key), MPI_ERR_ARG, "n is 3");
    MPI_Info_free(&copy);
}

CASE(a_value_is_cut_to_the_buffer_and_its_whole_length_is_given)
{
    MPI_Info info;
    char value[] = "xxxxxxx";
    int length = 0;
    int found;
    MPI_Info_create(&info);
    MPI_Info_set(info, "key", "value");

    MPI_Info_get_string(info, "key", &length, NULL, &found);
    EXPECT(found && length == 6);
    length = 3;
    MPI_Info_get_string(info, "key", &length, value, &found);
    EXPECT(length == 6 && memcmp(value, "va\0xxxx", 8) == 0);
    MPI_Info_get(info, "key", 3, value, &found);
    EXPECT(memcmp(value, "val\0xxx", 8) == 0);
    MPI_Info_get_valuelen(info, "key", &length, &found);
    EXPECT_EQUAL(length, 5);
    MPI_Info_get_valuelen(info, "other", &length, &found);
    EXPECT(!found && length == 5);
    MPI_Info_free(&info);
}

CASE(the_environment_describes_the_job)
{
    char folder[MPI_MAX_INFO_VAL];
    EXPECT_TEXT(value_of(MPI_INFO_ENV, "maxprocs"), "2");
    EXPECT_TEXT(value_of(MPI_INFO_ENV, "thread_level"), "MPI_THREAD_SINGLE");
    EXPECT_TEXT(value_of(MPI_INFO_ENV, "wdir"), getcwd(folder, sizeof folder));
    EXPECT(strstr(value_of(MPI_INFO_ENV, "command"), "info") != NULL);

    MPI_Info info;
    MPI_Info_create_env(3, (char*[]){"solver", "-n", "5", NULL}, &info);
    EXPECT_TEXT(value_of(info, "command"), "solver");
    EXPECT_TEXT(value_of(info, "argv"), "-n 5");
    EXPECT_TEXT(value_of(info, "maxprocs"), "2");
    EXPECT_TEXT(value_of(info, "thread_level"), "unset");
    MPI_Info_free(&info);
}

CASE(bad_keys_values_and_handles_are_refused)
{
    char text[MPI_MAX_INFO_VAL + 2] = {0};
    MPI_Info info;
    MPI_Info_create(&info);
    memset(text, 'x', MPI_MAX_INFO_VAL + 1);
    EXPECT_ERROR(MPI_Info_set(info, text, "1"), MPI_ERR_INFO_KEY, "1025 characters");
    EXPECT_ERROR(MPI_Info_set(info, "", "1"), MPI_ERR_INFO_KEY, "0 characters");
    EXPECT_ERROR(MPI_Info_set(info, "key", text), MPI_ERR_INFO_VALUE, "at most 1024");
    EXPECT_ERROR(MPI_Info_set(info, "key", NULL), MPI_ERR_ARG, "value is a null pointer");
    EXPECT_ERROR(MPI_Info_delete(info, "key"), MPI_ERR_INFO_NOKEY, "'key'");
    MPI_Info_free(&info);
    EXPECT_ERROR(MPI_Info_set(info, "key", "1"), MPI_ERR_INFO, "null");
    info = MPI_INFO_ENV;
    EXPECT_ERROR(MPI_Info_free(&info), MPI_ERR_INFO, "MPI_INFO_ENV");
}
