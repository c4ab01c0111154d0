// ranks: 1
// transports: shm
#include "harness.h"

#include <stdbool.h>

static MPI_Datatype seen_type;

static void subtract(void* in, void* in_and_out, int* length, MPI_Datatype* type)
{
    seen_type = *type;
    for (int i = 0; i < *length; i++) {
        ((int*)in_and_out)[i] = ((int*)in)[i] - ((int*)in_and_out)[i];
    }
}

static MPI_Count items_seen;
static int calls_seen;

static void count_items(void* in, void* in_and_out, int* length, MPI_Datatype* type)
{
    (void)in, (void)in_and_out, (void)type;
    items_seen += *length;
    calls_seen++;
}

static void count_many_items(void* in, void* in_and_out, MPI_Count* length, MPI_Datatype* type)
{
    (void)in, (void)in_and_out, (void)type;
    items_seen += *length;
    calls_seen++;
}

CASE(each_predefined_operator_does_its_own_arithmetic)
{
    const struct {
        MPI_Op op;
        int result;
    } rows[] = {{MPI_MAX, 12}, {MPI_MIN, 10}, {MPI_SUM, 22}, {MPI_PROD, 120}, {MPI_LAND, 1},
                {MPI_LOR, 1},  {MPI_LXOR, 0}, {MPI_BAND, 8}, {MPI_BOR, 14},   {MPI_BXOR, 6}};
    for (int i = 0; i < LENGTH(rows); i++) {
        int values[] = {12, 10};
        int commutes;
        MPI_Reduce_local(&values[0], &values[1], 1, MPI_INT, rows[i].op);
        MPI_Op_commutative(rows[i].op, &commutes);
        EXPECT(values[1] == rows[i].result && commutes);
    }

    const bool truths[] = {true, false};
    bool results[] = {false, true};
    MPI_Reduce_local_c(truths, results, 2, MPI_C_BOOL, MPI_LAND);
    EXPECT(!results[0] && !results[1]);
}

CASE(locations_prefer_the_lower_index_in_a_tie)
{
    struct {
        double value;
        int index;
    } in[] = {{1, 5}, {2, 5}, {3, 5}}, highest[] = {{2, 7}, {2, 7}, {2, 7}},
      lowest[] = {{2, 3}, {2, 3}, {2, 3}};
    MPI_Reduce_local(in, highest, 3, MPI_DOUBLE_INT, MPI_MAXLOC);
    MPI_Reduce_local(in, lowest, 3, MPI_DOUBLE_INT, MPI_MINLOC);
    EXPECT(highest[0].index == 7 && highest[1].index == 5 && highest[2].index == 5 && highest[2].value == 3);
    EXPECT(lowest[0].index == 5 && lowest[1].index == 3 && lowest[2].index == 3 && lowest[0].value == 1);
}

CASE(a_predefined_operator_works_on_a_derived_type_of_one_kind)
{
    const float in[] = {1, 2, 3};
    float out[] = {10, 20, 30};
    MPI_Datatype ends;
    MPI_Type_vector(2, 1, 2, MPI_FLOAT, &ends);
    MPI_Type_commit(&ends);
    MPI_Reduce_local(in, out, 1, ends, MPI_SUM);
    EXPECT(out[0] == 11 && out[1] == 20 && out[2] == 33);
    MPI_Type_free(&ends);
}

CASE(a_users_operator_gets_its_operands_in_order_with_their_type)
{
    const int in[] = {10, 20};
    int out[] = {1, 2};
    int commutes;
    MPI_Op op;
    MPI_Op_create(subtract, 0, &op);
    MPI_Op_commutative(op, &commutes);
    MPI_Reduce_local(in, out, 2, MPI_INT, op);
    EXPECT(!commutes && out[0] == 9 && out[1] == 18 && seen_type == MPI_INT);

    const MPI_Op stale = op;
    MPI_Op_free(&op);
    EXPECT(op == MPI_OP_NULL);
    EXPECT_ERROR(MPI_Reduce_local(in, out, 2, MPI_INT, stale), MPI_ERR_OP, "has been freed");
}

CASE(a_count_past_an_int_comes_in_parts_unless_the_operator_takes_large_counts)
{
    /* The operators only count, so the buffers are never touched. */
    const MPI_Count many = 5000000000;
    char buffers[2];
    MPI_Op op;
    MPI_Op_create(count_items, 1, &op);
    MPI_Reduce_local_c(&buffers[0], &buffers[1], many, MPI_BYTE, op);
    MPI_Op_free(&op);
    EXPECT(items_seen == many && calls_seen == 3);

    MPI_Op_create_c(count_many_items, 1, &op);
    MPI_Reduce_local_c(&buffers[0], &buffers[1], many, MPI_BYTE, op);
    MPI_Op_free(&op);
    EXPECT(items_seen == 2 * many && calls_seen == 4);
}

CASE(operators_that_do_not_fit_are_refused)
{
    double in[2] = {0};
    double out[2] = {0};
    MPI_Op op = MPI_SUM;
    EXPECT_ERROR(MPI_Reduce_local(in, out, 1, MPI_DOUBLE, MPI_BXOR), MPI_ERR_OP,
                 "MPI_BXOR, which is not defined for datatype MPI_DOUBLE");
    EXPECT_ERROR(MPI_Reduce_local(in, out, 1, MPI_INT, MPI_MAXLOC), MPI_ERR_OP, "not defined");
    EXPECT_ERROR(MPI_Reduce_local(in, out, 1, MPI_INT, MPI_REPLACE), MPI_ERR_OP, "one-sided");
    EXPECT_ERROR(MPI_Reduce_local(out, out, 1, MPI_INT, MPI_SUM), MPI_ERR_BUFFER, "the same address");
    EXPECT_ERROR(MPI_Reduce_local(MPI_IN_PLACE, out, 1, MPI_INT, MPI_SUM), MPI_ERR_BUFFER, "MPI_IN_PLACE");
    EXPECT_ERROR(MPI_Op_free(&op), MPI_ERR_OP, "predefined");
    EXPECT_ERROR(MPI_Op_create(NULL, 1, &op), MPI_ERR_ARG, "user_fn is a null pointer");

    MPI_Datatype mixed;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE},
                           &mixed);
    MPI_Type_commit(&mixed);
    EXPECT_ERROR(MPI_Reduce_local(in, out, 1, mixed, MPI_SUM), MPI_ERR_OP, "MPI_Op_create");
    MPI_Type_free(&mixed);
}
