// ranks: 1 2 3 5 8
// network ranks: 3
#include "forms.h"

/* Checks by talking that the remote group has the world ranks from `first` on, `step` apart. Frees it. */
static void expect_peers(MPI_Comm comm, int first, int step, int count)
{
    const struct members members = members_of(comm);
    int heard[MOST_RANKS];
    EXPECT_EQUAL(members.remote_size, count);
    MPI_Allgather(&rank, 1, MPI_INT, heard, 1, MPI_INT, comm);
    for (int index = 0; index < count; index++) {
        EXPECT_EQUAL(heard[index], first + index * step);
        EXPECT_EQUAL(members.remote[index], heard[index]);
    }
    MPI_Comm_free(&comm);
    EXPECT(comm == MPI_COMM_NULL);
}

static int with_parity(int parity)
{
    return (size + 1 - parity) / 2;
}

/* The world's ranks from `first` up, `step` apart. */
static MPI_Group every(int first, int step)
{
    MPI_Group world;
    MPI_Group group;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_range_incl(world, first < size, (int[][3]){{first, size - 1, step}}, &group);
    MPI_Group_free(&world);
    return group;
}

static MPI_Comm evens_and_odds(void)
{
    MPI_Comm side;
    MPI_Comm both;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &side);
    const int is_leader = rank < 2;
    MPI_Intercomm_create(side, 0, is_leader ? MPI_COMM_WORLD : MPI_COMM_NULL, is_leader ? 1 - rank : -9, 3,
                         &both);
    MPI_Comm_free(&side);
    return both;
}

static MPI_Info info_with(const char* key, const char* value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

static const char* hint_of(MPI_Comm comm, const char* key)
{
    static char value[64];
    MPI_Info info;
    int is_set;
    MPI_Comm_get_info(comm, &info);
    MPI_Info_get(info, key, sizeof value - 1, value, &is_set);
    MPI_Info_free(&info);
    return is_set ? value : "(none)";
}

static int comparison(MPI_Comm first, MPI_Comm second)
{
    int result;
    MPI_Comm_compare(first, second, &result);
    return result;
}

CASE(a_duplicate_has_the_same_ranks_and_its_own_messages)
{
    MPI_Comm comms[3] = {MPI_COMM_WORLD};
    MPI_Request requests[3];
    MPI_Comm_idup(MPI_COMM_WORLD, &comms[1], &requests[0]);
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[2]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);

    const int numbers[] = {0, 1, 2};
    for (int index = 0; index < 3; index++) {
        MPI_Isend(&numbers[index], 1, MPI_INT, (rank + 1) % size, 0, comms[index], &requests[index]);
    }
    for (int index = 2; index >= 0; index--) {
        int number;
        MPI_Recv(&number, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[index], MPI_STATUS_IGNORE);
        EXPECT_EQUAL(number, index);
        EXPECT_EQUAL(comparison(comms[index], MPI_COMM_WORLD), index == 0 ? MPI_IDENT : MPI_CONGRUENT);
    }
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    expect_peers(comms[1], 0, 1, size);
    MPI_Comm_disconnect(&comms[2]);
    EXPECT(comms[2] == MPI_COMM_NULL);
}

CASE(a_split_orders_each_colour_by_key_and_then_by_rank)
{
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 5, &comm);
    EXPECT_EQUAL(comparison(comm, MPI_COMM_WORLD), size > 1 ? MPI_UNEQUAL : MPI_CONGRUENT);
    expect_peers(comm, rank % 2, 2, with_parity(rank % 2));

    MPI_Comm_split(MPI_COMM_WORLD, INT32_MAX, -rank, &comm);
    EXPECT_EQUAL(comparison(comm, MPI_COMM_WORLD), size > 1 ? MPI_SIMILAR : MPI_CONGRUENT);
    expect_peers(comm, size - 1, -1, size);

    MPI_Comm_split(MPI_COMM_WORLD, rank == 0 ? MPI_UNDEFINED : 1, 0, &comm);
    EXPECT_EQUAL(comm == MPI_COMM_NULL, rank == 0);
    if (rank != 0) {
        expect_peers(comm, 1, 1, size - 1);
    }
}

CASE(a_group_becomes_a_communicator_in_three_ways)
{
    MPI_Group own = every(rank % 2, 2);
    MPI_Group others = every(1 - rank % 2, 2);
    MPI_Comm comm;
    MPI_Comm_create(MPI_COMM_WORLD, own, &comm);
    expect_peers(comm, rank % 2, 2, with_parity(rank % 2));
    MPI_Comm_create_group(MPI_COMM_WORLD, own, 0, &comm);
    expect_peers(comm, rank % 2, 2, with_parity(rank % 2));
    MPI_Comm_create_from_group(own, "a tag", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    EXPECT_ERROR(MPI_Bcast(&rank, 1, MPI_INT, MPI_PROC_NULL, comm), MPI_ERR_ROOT, "root");
    expect_peers(comm, rank % 2, 2, with_parity(rank % 2));

    MPI_Comm_create_group(MPI_COMM_WORLD, others, 0, &comm);
    EXPECT(comm == MPI_COMM_NULL);
    MPI_Comm_create(MPI_COMM_WORLD, MPI_GROUP_EMPTY, &comm);
    EXPECT(comm == MPI_COMM_NULL);
    MPI_Group_free(&own);
    MPI_Group_free(&others);
}

CASE(overlapping_groups_may_use_one_tag_in_turn)
{
    for (int first = 0; first <= rank; first++) {
        MPI_Group group = every(first, 1);
        MPI_Comm comm;
        MPI_Comm_create_group(MPI_COMM_WORLD, group, 9, &comm);
        MPI_Group_free(&group);
        expect_peers(comm, first, 1, size - first);
    }
}

CASE(an_intercommunicator_can_be_duplicated_split_and_merged)
{
    if (size == 1) {
        return;
    }
    const int other = 1 - rank % 2;
    MPI_Comm both = evens_and_odds();
    MPI_Comm comm;
    MPI_Request request;
    int remote_size;
    MPI_Comm_remote_size(both, &remote_size);
    EXPECT_EQUAL(remote_size, with_parity(other));

    MPI_Comm_idup(both, &comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQUAL(comparison(comm, both), MPI_CONGRUENT);
    expect_peers(comm, other, 2, remote_size);

    MPI_Comm_split(both, rank / 2, 0, &comm);
    EXPECT_EQUAL(comm == MPI_COMM_NULL, (rank ^ 1) == size);
    if (comm != MPI_COMM_NULL) {
        expect_peers(comm, rank ^ 1, 0, 1);
    }

    MPI_Group leader = every(rank % 2, size);
    MPI_Comm_create(both, leader, &comm);
    MPI_Group_free(&leader);
    EXPECT_EQUAL(comm == MPI_COMM_NULL, rank > 1);
    if (comm != MPI_COMM_NULL) {
        expect_peers(comm, other, 0, 1);
    }

    MPI_Intercomm_merge(both, rank % 2 == 0, &comm);
    const struct members merged = members_of(comm);
    EXPECT(!merged.is_inter && merged.size == size);
    EXPECT_EQUAL(merged.rank, rank / 2 + (rank % 2 == 0 ? with_parity(1) : 0));
    MPI_Comm_free(&comm);
    MPI_Comm_free(&both);
}

CASE(two_groups_join_without_a_parent)
{
    MPI_Group own = every(rank % 2, 2);
    MPI_Group others = every(1 - rank % 2, 2);
    const int count = with_parity(1 - rank % 2);
    MPI_Comm comm;
    MPI_Intercomm_create_from_groups(own, with_parity(rank % 2) - 1, others, count - 1, "pair", MPI_INFO_NULL,
                                     MPI_ERRORS_ARE_FATAL, &comm);
    EXPECT_EQUAL(comm == MPI_COMM_NULL, size == 1);
    if (size > 1) {
        expect_peers(comm, 1 - rank % 2, 2, count);
    }
    MPI_Group_free(&own);
    MPI_Group_free(&others);
}

CASE(names_are_local_trimmed_and_not_inherited)
{
    char name[2 * MPI_MAX_OBJECT_NAME] = {0};
    int length;
    MPI_Comm comm;
    MPI_Comm_get_name(MPI_COMM_WORLD, name, &length);
    EXPECT_TEXT(name, "MPI_COMM_WORLD");
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_get_name(comm, name, &length);
    EXPECT_EQUAL(length, 0);
    MPI_Comm_set_name(comm, " halo  ");
    MPI_Comm_get_name(comm, name, &length);
    EXPECT_TEXT(name, " halo");
    MPI_Comm_set_name(comm, memset(name, 'x', sizeof name - 1));
    MPI_Comm_get_name(comm, name, &length);
    EXPECT_EQUAL(length, MPI_MAX_OBJECT_NAME - 1);
    MPI_Comm_free(&comm);
}

CASE(known_hints_are_kept_and_not_inherited)
{
    MPI_Info no_tag = info_with("mpi_assert_no_any_tag", "true");
    MPI_Info no_source = info_with("mpi_assert_no_any_source", " TRUE");
    MPI_Info_set(no_source, "colour", "blue");
    MPI_Comm first;
    MPI_Comm second;
    MPI_Request request;
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, no_tag, &first);
    MPI_Comm_idup_with_info(first, no_source, &second, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_TEXT(hint_of(second, "mpi_assert_no_any_tag"), "false");
    EXPECT_TEXT(hint_of(second, "mpi_assert_no_any_source"), "true");

    MPI_Comm_set_info(first, no_source);
    EXPECT_TEXT(hint_of(first, "mpi_assert_no_any_tag"), "true");
    EXPECT_TEXT(hint_of(first, "mpi_assert_no_any_source"), "true");
    EXPECT_TEXT(hint_of(first, "colour"), "(none)");
    MPI_Comm_free(&first);
    MPI_Comm_free(&second);
    MPI_Info_free(&no_tag);
    MPI_Info_free(&no_source);
}

CASE(invalid_arguments_are_named)
{
    const MPI_Comm world = MPI_COMM_WORLD;
    MPI_Comm comm = world;
    MPI_Group everyone = every(0, 1);
    int number;
    EXPECT_ERROR(MPI_Comm_free(&comm), MPI_ERR_COMM, "MPI_COMM_WORLD");
    EXPECT_ERROR(MPI_Comm_remote_size(world, &number), MPI_ERR_COMM, "not an intercommunicator");
    EXPECT_ERROR(MPI_Intercomm_merge(world, 0, &comm), MPI_ERR_COMM, "not an intercommunicator");
    EXPECT_ERROR(MPI_Comm_split(world, -2, 0, &comm), MPI_ERR_ARG, "color is -2");
    EXPECT_ERROR(MPI_Comm_split_type(world, 99, 0, MPI_INFO_NULL, &comm), MPI_ERR_ARG, "split_type is 99");
    EXPECT_ERROR(MPI_Comm_create_group(world, everyone, -1, &comm), MPI_ERR_TAG, "tag is -1");
    EXPECT_ERROR(MPI_Intercomm_create(world, size, world, 0, 0, &comm), MPI_ERR_RANK, "local_leader");
    EXPECT_ERROR(MPI_Intercomm_create(world, 0, world, 0, 0, &comm), MPI_ERR_RANK, "leader");
    EXPECT_ERROR(MPI_Intercomm_create(world, 0, MPI_COMM_NULL, 0, 0, &comm), MPI_ERR_COMM,
                 rank == 0 ? "peer_comm" : "local leader");
    if (size > 1) {
        EXPECT_ERROR(MPI_Comm_create(MPI_COMM_SELF, everyone, &comm), MPI_ERR_GROUP, "not a member");
    }
    MPI_Comm_dup(world, &comm);
    const MPI_Comm stale = comm;
    MPI_Comm_free(&comm);
    EXPECT_ERROR(MPI_Comm_rank(stale, &number), MPI_ERR_COMM, "freed");
    MPI_Group_free(&everyone);
}
