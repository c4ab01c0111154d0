// ranks: 5 8
// transports: shm
#include "harness.h"

static MPI_Group world_group(void)
{
    static MPI_Group world = MPI_GROUP_NULL;
    if (world == MPI_GROUP_NULL) {
        MPI_Comm_group(MPI_COMM_WORLD, &world);
    }
    return world;
}

/* Groups are written as their members' world ranks, one digit each. */
static MPI_Group group_of(const char* digits)
{
    int ranks[10];
    int count = 0;
    for (; digits[count] != '\0'; count++) {
        ranks[count] = digits[count] - '0';
    }
    MPI_Group group;
    MPI_Group_incl(world_group(), count, ranks, &group);
    return group;
}

/* Frees the group. */
static const char* spelling(MPI_Group group)
{
    static char digits[10];
    int count;
    MPI_Group_size(group, &count);
    for (int index = 0; index < count; index++) {
        int member;
        MPI_Group_translate_ranks(group, 1, &index, world_group(), &member);
        digits[index] = (char)('0' + member);
    }
    digits[count] = '\0';
    MPI_Group_free(&group);
    EXPECT(group == MPI_GROUP_NULL);
    return digits;
}

CASE(set_operations_keep_the_order_of_the_first_group)
{
    MPI_Group first = group_of("3041");
    MPI_Group second = group_of("123");
    MPI_Group result;
    MPI_Group_union(first, second, &result);
    EXPECT_TEXT(spelling(result), "30412");
    MPI_Group_intersection(first, second, &result);
    EXPECT_TEXT(spelling(result), "31");
    MPI_Group_difference(first, second, &result);
    EXPECT_TEXT(spelling(result), "04");
    MPI_Group_difference(first, first, &result);
    EXPECT(result == MPI_GROUP_EMPTY);
    EXPECT_TEXT(spelling(result), "");
}

CASE(ranks_and_ranges_select_or_exclude_members)
{
    MPI_Group group = group_of("43210");
    MPI_Group result;
    int ranges[][3] = {{4, 1, -2}, {1, 1, 5}};
    MPI_Group_excl(group, 2, (int[]){3, 0}, &result);
    EXPECT_TEXT(spelling(result), "320");
    MPI_Group_range_incl(group, 2, ranges, &result);
    EXPECT_TEXT(spelling(result), "023");
    MPI_Group_range_excl(group, 2, ranges, &result);
    EXPECT_TEXT(spelling(result), "41");
    MPI_Group_range_incl(group, 1, (int[][3]){{2, INT32_MAX, INT32_MAX}}, &result);
    EXPECT_TEXT(spelling(result), "2");
}

CASE(a_rank_outside_a_group_is_undefined)
{
    MPI_Group group = group_of("31");
    int own;
    int ranks[3];
    MPI_Group_rank(group, &own);
    EXPECT_EQUAL(own, rank == 3 ? 0 : rank == 1 ? 1 : MPI_UNDEFINED);
    MPI_Group_translate_ranks(world_group(), 3, (int[]){1, 2, MPI_PROC_NULL}, group, ranks);
    EXPECT(ranks[0] == 1 && ranks[1] == MPI_UNDEFINED && ranks[2] == MPI_PROC_NULL);
}

CASE(groups_compare_by_members_and_order)
{
    const char* others[] = {"024", "420", "021", "02"};
    const int expected[] = {MPI_IDENT, MPI_SIMILAR, MPI_UNEQUAL, MPI_UNEQUAL};
    for (int index = 0; index < LENGTH(others); index++) {
        int result;
        MPI_Group_compare(group_of("024"), group_of(others[index]), &result);
        EXPECT_EQUAL(result, expected[index]);
    }
}

CASE(invalid_arguments_are_named)
{
    MPI_Group group = group_of("012");
    MPI_Group result;
    int number;
    EXPECT_ERROR(MPI_Group_incl(group, 2, (int[]){0, 3}, &result), MPI_ERR_RANK, "ranks[1] names rank 3");
    EXPECT_ERROR(MPI_Group_excl(group, 2, (int[]){1, 1}, &result), MPI_ERR_RANK, "second time");
    EXPECT_ERROR(MPI_Group_incl(group, -1, &number, &result), MPI_ERR_ARG, "n is -1");
    EXPECT_ERROR(MPI_Group_range_incl(group, 1, (int[][3]){{0, 2, 0}}, &result), MPI_ERR_ARG, "stride of 0");
    EXPECT_ERROR(MPI_Group_range_excl(group, 1, (int[][3]){{0, 9, 1}}, &result), MPI_ERR_RANK, "rank 3");
    EXPECT_ERROR(MPI_Group_translate_ranks(group, 1, (int[]){-7}, group, &number), MPI_ERR_RANK, "ranks1[0]");
    const MPI_Group stale = group;
    MPI_Group_free(&group);
    EXPECT_ERROR(MPI_Group_size(stale, &number), MPI_ERR_GROUP, "freed");
    EXPECT_ERROR(MPI_Group_free(&group), MPI_ERR_GROUP, "null");
}
