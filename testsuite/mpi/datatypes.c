// ranks: 1 2
// network ranks: 2
#include "harness.h"

#include <complex.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <wchar.h>

#define INTS(...) ((int[]){__VA_ARGS__})
#define AINTS(...) ((MPI_Aint[]){__VA_ARGS__})
#define COUNTS(...) ((MPI_Count[]){__VA_ARGS__})
#define TYPES(...) ((MPI_Datatype[]){__VA_ARGS__})

static MPI_Datatype type;

static void append(char* text, const char* format, long long number)
{
    sprintf(text + strlen(text), format, number);
}

/* Sends one `type` out of the integers from 0 on to the next rank, lists what arrives, and frees it. */
static const char* selection(void)
{
    static char text[1000];
    int numbers[200];
    int received[100];
    int count;
    MPI_Status status;
    for (int i = 0; i < LENGTH(numbers); i++) {
        numbers[i] = i - 100;
    }
    MPI_Type_commit(&type);
    MPI_Sendrecv(numbers + 100, 1, type, (rank + 1) % size, 0, received, LENGTH(received), MPI_INT,
                 MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_INT, &count);

    MPI_Aint lower_bound;
    MPI_Aint extent;
    MPI_Type_get_extent(type, &lower_bound, &extent);
    text[0] = '\0';
    for (int i = 0; i < count; i++) {
        append(text, "%lld ", received[i]);
    }
    append(text, "in [%lld, ", lower_bound / 4);
    append(text, "%lld)", (lower_bound + extent) / 4);
    MPI_Type_free(&type);
    EXPECT(type == MPI_DATATYPE_NULL);
    return text;
}

/* Lists the integers, addresses and large counts of `type`, whose first old type must be MPI_INT. */
static const char* contents(int expected_combiner)
{
    static char text[1000];
    MPI_Count lengths[4];
    int combiner;
    int integers[20];
    MPI_Aint addresses[20];
    MPI_Count counts[20];
    MPI_Datatype types[20];
    MPI_Type_get_envelope_c(type, &lengths[0], &lengths[1], &lengths[2], &lengths[3], &combiner);
    MPI_Type_get_contents_c(type, lengths[0], lengths[1], lengths[2], lengths[3], integers, addresses, counts,
                            types);
    EXPECT_EQUAL(combiner, expected_combiner);
    EXPECT(lengths[3] == 0 || types[0] == MPI_INT);

    text[0] = '\0';
    for (int i = 0; i < lengths[0]; i++) {
        append(text, "%lld ", integers[i]);
    }
    for (int i = 0; i < lengths[1]; i++) {
        append(text, "a%lld ", addresses[i]);
    }
    for (int i = 0; i < lengths[2]; i++) {
        append(text, "c%lld ", counts[i]);
    }
    return text;
}

#define EXPECT_TYPE(call, combiner, arguments, selected)                                                     \
    (call, EXPECT_TEXT(contents(combiner), arguments), EXPECT_TEXT(selection(), selected))

CASE(regular_constructors_select_the_right_elements_and_remember_their_arguments)
{
    EXPECT_TYPE(MPI_Type_contiguous(3, MPI_INT, &type), MPI_COMBINER_CONTIGUOUS, "3 ", "0 1 2 in [0, 3)");
    EXPECT_TYPE(MPI_Type_contiguous_c(0, MPI_INT, &type), MPI_COMBINER_CONTIGUOUS, "c0 ", "in [0, 0)");
    EXPECT_TYPE(MPI_Type_vector(2, 2, 5, MPI_INT, &type), MPI_COMBINER_VECTOR, "2 2 5 ", "0 1 5 6 in [0, 7)");
    EXPECT_TYPE(MPI_Type_vector_c(3, 1, -2, MPI_INT, &type), MPI_COMBINER_VECTOR, "c3 c1 c-2 ",
                "0 -2 -4 in [-4, 1)");
    EXPECT_TYPE(MPI_Type_create_hvector(2, 1, 12, MPI_INT, &type), MPI_COMBINER_HVECTOR, "2 1 a12 ",
                "0 3 in [0, 4)");
    EXPECT_TYPE(MPI_Type_create_hvector_c(2, 1, 0, MPI_INT, &type), MPI_COMBINER_HVECTOR, "c2 c1 c0 ",
                "0 0 in [0, 1)");
    EXPECT_TYPE(MPI_Type_create_resized(MPI_INT, -4, 16, &type), MPI_COMBINER_RESIZED, "a-4 a16 ",
                "0 in [-1, 3)");
    EXPECT_TYPE(MPI_Type_create_resized_c(MPI_INT, 8, -4, &type), MPI_COMBINER_RESIZED, "c8 c-4 ",
                "0 in [2, 1)");
    EXPECT_TYPE(MPI_Type_dup(MPI_INT, &type), MPI_COMBINER_DUP, "", "0 in [0, 1)");
}

CASE(irregular_constructors_do_too_and_ignore_empty_blocks)
{
    EXPECT_TYPE(MPI_Type_indexed(3, INTS(2, 0, 1), INTS(4, 50, 1), MPI_INT, &type), MPI_COMBINER_INDEXED,
                "3 2 0 1 4 50 1 ", "4 5 1 in [1, 6)");
    EXPECT_TYPE(MPI_Type_indexed_c(1, COUNTS(2), COUNTS(-3), MPI_INT, &type), MPI_COMBINER_INDEXED,
                "c1 c2 c-3 ", "-3 -2 in [-3, -1)");
    EXPECT_TYPE(MPI_Type_create_hindexed(2, INTS(1, 2), AINTS(20, 4), MPI_INT, &type), MPI_COMBINER_HINDEXED,
                "2 1 2 a20 a4 ", "5 1 2 in [1, 6)");
    EXPECT_TYPE(MPI_Type_create_hindexed_c(1, COUNTS(1), COUNTS(8), MPI_INT, &type), MPI_COMBINER_HINDEXED,
                "c1 c1 c8 ", "2 in [2, 3)");
    EXPECT_TYPE(MPI_Type_create_indexed_block(2, 2, INTS(7, 0), MPI_INT, &type), MPI_COMBINER_INDEXED_BLOCK,
                "2 2 7 0 ", "7 8 0 1 in [0, 9)");
    EXPECT_TYPE(MPI_Type_create_indexed_block_c(0, 2, NULL, MPI_INT, &type), MPI_COMBINER_INDEXED_BLOCK,
                "c0 c2 ", "in [0, 0)");
    EXPECT_TYPE(MPI_Type_create_hindexed_block(2, 1, AINTS(8, 16), MPI_INT, &type),
                MPI_COMBINER_HINDEXED_BLOCK, "2 1 a8 a16 ", "2 4 in [2, 5)");
    EXPECT_TYPE(MPI_Type_create_hindexed_block_c(1, 2, COUNTS(4), MPI_INT, &type),
                MPI_COMBINER_HINDEXED_BLOCK, "c1 c2 c4 ", "1 2 in [1, 3)");
    EXPECT_TYPE(MPI_Type_create_struct(2, INTS(1, 1), AINTS(0, 12), TYPES(MPI_INT, MPI_2INT), &type),
                MPI_COMBINER_STRUCT, "2 1 1 a0 a12 ", "0 3 4 in [0, 5)");
    EXPECT_TYPE(MPI_Type_create_struct_c(1, COUNTS(2), COUNTS(4), TYPES(MPI_INT), &type), MPI_COMBINER_STRUCT,
                "c1 c2 c4 ", "1 2 in [1, 3)");
}

#define C_ORDER BY_INTERFACE("56 ", "12 ")
#define FORTRAN_ORDER BY_INTERFACE("57 ", "15 ")
#define BLOCK_CYCLIC_DEFAULT BY_INTERFACE("121 122 -49767 ", "17 18 19 ")

CASE(parts_of_arrays_follow_the_order_and_have_the_whole_arrays_bounds)
{
    EXPECT_TYPE(MPI_Type_create_subarray(2, INTS(3, 4), INTS(2, 2), INTS(1, 2), MPI_ORDER_C, MPI_INT, &type),
                MPI_COMBINER_SUBARRAY, "2 3 4 2 2 1 2 " C_ORDER, "6 7 10 11 in [0, 12)");
    EXPECT_TYPE(MPI_Type_create_subarray_c(2, COUNTS(3, 4), COUNTS(2, 2), COUNTS(1, 2), MPI_ORDER_FORTRAN,
                                           MPI_INT, &type),
                MPI_COMBINER_SUBARRAY, "2 " FORTRAN_ORDER "c3 c4 c2 c2 c1 c2 ", "7 8 10 11 in [0, 12)");

    /* Rank 2 of a 2 by 2 grid is in its second row and first column. */
    const int distributions[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
    const int arguments[] = {MPI_DISTRIBUTE_DFLT_DARG, 2};
    EXPECT_TYPE(MPI_Type_create_darray(4, 2, 2, INTS(3, 5), distributions, arguments, INTS(2, 2), MPI_ORDER_C,
                                       MPI_INT, &type),
                MPI_COMBINER_DARRAY, "4 2 2 3 5 " BLOCK_CYCLIC_DEFAULT "2 2 2 " C_ORDER,
                "10 11 14 in [0, 15)");
    EXPECT_TYPE(MPI_Type_create_darray_c(4, 2, 2, COUNTS(3, 5), distributions, arguments, INTS(2, 2),
                                         MPI_ORDER_FORTRAN, MPI_INT, &type),
                MPI_COMBINER_DARRAY, "4 2 2 " BLOCK_CYCLIC_DEFAULT "2 2 2 " FORTRAN_ORDER "c3 c5 ",
                "2 5 14 in [0, 15)");
}

#ifndef MPI_ABI_VERSION
CASE(the_removed_calls_and_bound_markers_still_work)
{
    MPI_Aint bounds[3];
    MPI_Datatype marked;
    MPI_Type_struct(3, INTS(1, 1, 1), AINTS(-4, 0, 8), TYPES(MPI_LB, MPI_INT, MPI_UB), &marked);
    MPI_Type_lb(marked, &bounds[0]);
    MPI_Type_ub(marked, &bounds[1]);
    MPI_Type_extent(marked, &bounds[2]);
    EXPECT(bounds[0] == -4 && bounds[1] == 8 && bounds[2] == 12);

    MPI_Type_hvector(2, 2, 40, marked, &type);
    EXPECT_TEXT(selection(), "0 3 10 13 in [-1, 15)");
    MPI_Type_hindexed(1, INTS(2), AINTS(4), marked, &type);
    EXPECT_TEXT(selection(), "1 4 in [0, 6)");
    MPI_Type_create_struct(2, INTS(1, 1), AINTS(0, 40), TYPES(marked, MPI_INT), &type);
    EXPECT_TEXT(selection(), "0 10 in [-1, 2)");
    MPI_Type_free(&marked);
}
#endif

CASE(predefined_types_have_the_sizes_of_their_c_types_and_their_own_names)
{
#define ROW(handle, c_type)                                                                                  \
    {                                                                                                        \
        handle, #handle, sizeof(c_type)                                                                      \
    }
    const struct {
        MPI_Datatype handle;
        const char* name;
        MPI_Count extent;
    } rows[] = {
        ROW(MPI_WCHAR, wchar_t),
        ROW(MPI_UNSIGNED_SHORT, short),
        ROW(MPI_LONG, long),
        ROW(MPI_LONG_DOUBLE, long double),
        ROW(MPI_C_BOOL, bool),
        ROW(MPI_AINT, MPI_Aint),
        ROW(MPI_C_LONG_DOUBLE_COMPLEX, long double complex),
        ROW(MPI_INTEGER, int),
        ROW(MPI_COMPLEX32, char[32]),
        ROW(MPI_LOGICAL2, char[2]),
        ROW(
            MPI_SHORT_INT,
            struct {
                short value;
                int index;
            }),
        ROW(
            MPI_LONG_DOUBLE_INT,
            struct {
                long double value;
                int index;
            }),
    };
    for (int i = 0; i < LENGTH(rows); i++) {
        MPI_Count lower_bound;
        MPI_Count extent;
        char name[MPI_MAX_OBJECT_NAME];
        int length;
        MPI_Type_get_extent_c(rows[i].handle, &lower_bound, &extent);
        MPI_Type_get_name(rows[i].handle, name, &length);
        EXPECT(lower_bound == 0 && extent == rows[i].extent);
        EXPECT_TEXT(name, rows[i].name);
    }
}

CASE(a_name_loses_its_trailing_spaces_and_is_not_duplicated)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Datatype copy;
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_set_name(type, " pair  ");
    MPI_Type_get_name(type, name, &length);
    EXPECT(strcmp(name, " pair") == 0 && length == 5);
    MPI_Type_dup(type, &copy);
    MPI_Type_get_name(copy, name, &length);
    EXPECT_EQUAL(length, 0);
    MPI_Type_free(&copy);
    MPI_Type_get_name(copy, name, &length);
    EXPECT_TEXT(name, "MPI_DATATYPE_NULL");
    MPI_Type_free(&type);
}

CASE(structs_at_absolute_addresses_arrive_and_partial_ones_are_counted)
{
    struct record {
        char letter;
        double real;
        short small;
    } sent = {'x', 2.5, 7}, received = {0, 0, -1};
    MPI_Aint base;
    MPI_Aint places[3];
    MPI_Get_address(&received, &base);
    BY_INTERFACE(MPI_Address, MPI_Get_address)(&received.real, &places[1]);
    EXPECT_EQUAL(MPI_Aint_diff(places[1], base), offsetof(struct record, real));
    places[0] = base;
    places[2] = MPI_Aint_add(base, offsetof(struct record, small));

    MPI_Datatype first_two;
    const MPI_Datatype fields[] = {MPI_CHAR, MPI_DOUBLE, MPI_SHORT};
    MPI_Type_create_struct(3, INTS(1, 1, 1), places, fields, &type);
    MPI_Type_create_struct(2, INTS(1, 1), AINTS(0, offsetof(struct record, real)), fields, &first_two);
    MPI_Type_commit(&type);
    MPI_Type_commit(&first_two);

    MPI_Aint lower_bound;
    MPI_Aint extent;
    MPI_Type_get_extent(type, &lower_bound, &extent);
    EXPECT(lower_bound == base && extent == sizeof sent);
    MPI_Type_get_true_extent(type, &lower_bound, &extent);
    EXPECT(lower_bound == base && extent == offsetof(struct record, small) + sizeof(short));

    MPI_Status status;
    int count;
    MPI_Sendrecv(&sent, 1, first_two, (rank + 1) % size, 0, MPI_BOTTOM, 1, type, MPI_ANY_SOURCE, 0,
                 MPI_COMM_WORLD, &status);
    EXPECT(received.letter == 'x' && received.real == 2.5 && received.small == -1);
    MPI_Get_count(&status, type, &count);
    EXPECT_EQUAL(count, MPI_UNDEFINED);
    MPI_Get_elements(&status, type, &count);
    EXPECT_EQUAL(count, 2);

    MPI_Status_set_elements(&status, type, 6);
    MPI_Get_count(&status, type, &count);
    EXPECT_EQUAL(count, 2);
    MPI_Type_free(&first_two);
    MPI_Type_free(&type);
}

CASE(a_large_strided_message_outlives_its_freed_type_and_leaves_the_gaps_alone)
{
    enum { blocks = 100003 };
    int* from = malloc(5 * blocks * sizeof(int));
    int* to = calloc(4 * blocks, sizeof(int));
    for (int i = 0; i < 5 * blocks; i++) {
        from[i] = i + 1;
    }
    MPI_Request requests[2];
    MPI_Type_vector(blocks, 3, 4, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Irecv(to, 1, type, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Type_free(&type);
    MPI_Type_vector(blocks, 3, 5, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Isend(from, 1, type, (rank + 1) % size, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Type_free(&type);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);

    for (int i = 0; i < 4 * blocks; i++) {
        EXPECT_EQUAL(to[i], i % 4 == 3 ? 0 : i / 4 * 5 + i % 4 + 1);
    }
    free(from);
    free(to);
}

CASE(sizes_past_an_int_are_undefined_in_int_calls_and_exact_in_the_others)
{
    const MPI_Count many = 3LL << 32;
    int narrow;
    MPI_Count wide[2];
    MPI_Type_vector_c(many, 1, 2, MPI_INT, &type);
    MPI_Type_size(type, &narrow);
    MPI_Type_size_c(type, &wide[0]);
    MPI_Type_size_x(type, &wide[1]);
    EXPECT(narrow == MPI_UNDEFINED && wide[0] == 4 * many && wide[1] == 4 * many);
    MPI_Type_get_extent_x(type, &wide[0], &wide[1]);
    EXPECT_EQUAL(wide[1], 8 * many - 4);
    MPI_Type_get_true_extent_x(type, &wide[1], &wide[0]);
    EXPECT_EQUAL(wide[0], 8 * many - 4);
    MPI_Type_get_true_extent_c(type, &wide[0], &wide[1]);
    EXPECT_EQUAL(wide[1], 8 * many - 4);

    MPI_Status status = {0};
    MPI_Status_set_elements_c(&status, type, 2 * many);
    MPI_Get_elements(&status, type, &narrow);
    MPI_Get_elements_c(&status, type, &wide[0]);
    MPI_Get_count_c(&status, type, &wide[1]);
    EXPECT(narrow == MPI_UNDEFINED && wide[0] == 2 * many && wide[1] == 2);
    MPI_Status_set_elements_x(&status, MPI_DOUBLE, many);
    MPI_Get_elements_x(&status, MPI_FLOAT, &wide[0]);
    EXPECT_EQUAL(wide[0], 2 * many);

    EXPECT_ERROR(MPI_Type_get_envelope(type, &narrow, &narrow, &narrow, &narrow), MPI_ERR_TYPE,
                 "the _c form");
    MPI_Type_free(&type);
}

CASE(contents_give_back_an_old_type_that_the_program_has_freed)
{
    MPI_Datatype outer;
    int lengths[3];
    int combiner;
    int count;
    MPI_Type_vector(2, 1, 3, MPI_INT, &type);
    MPI_Type_contiguous(5, type, &outer);
    MPI_Type_free(&type);

    MPI_Type_get_envelope(outer, &lengths[0], &lengths[1], &lengths[2], &combiner);
    EXPECT(lengths[0] == 1 && lengths[1] == 0 && lengths[2] == 1 && combiner == MPI_COMBINER_CONTIGUOUS);
    EXPECT_ERROR(MPI_Type_get_contents(outer, 0, 0, 1, &count, NULL, &type), MPI_ERR_ARG,
                 "max_integers is 0");
    MPI_Type_get_contents(outer, 1, 0, 1, &count, NULL, &type);
    MPI_Type_free(&outer);
    EXPECT_EQUAL(count, 5);
    EXPECT_TEXT(selection(), "0 3 in [0, 4)");
}

CASE(types_are_found_by_precision_range_size_and_pairing)
{
    MPI_Datatype again;
    int bytes;
    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &type);
    MPI_Type_create_f90_real(7, MPI_UNDEFINED, &again);
    MPI_Type_size(type, &bytes);
    EXPECT(type == again && bytes == 8);
    EXPECT_TEXT(contents(MPI_COMBINER_F90_REAL), "7 -32766 ");
    EXPECT_ERROR(MPI_Type_free(&type), MPI_ERR_TYPE, "predefined");

    MPI_Type_create_f90_complex(6, 37, &type);
    MPI_Type_size(type, &bytes);
    EXPECT_EQUAL(bytes, 8);
    MPI_Type_create_f90_integer(10, &type);
    long long sum[] = {1LL << 40, 2};
    MPI_Reduce_local(&sum[0], &sum[1], 1, type, MPI_SUM);
    EXPECT_EQUAL(sum[1], (1LL << 40) + 2);
    EXPECT_ERROR(MPI_Type_create_f90_integer(39, &type), MPI_ERR_ARG, "r is 39");
    EXPECT_ERROR(MPI_Type_create_f90_real(MPI_UNDEFINED, MPI_UNDEFINED, &type), MPI_ERR_ARG, "both");

    MPI_Type_match_size(MPI_TYPECLASS_COMPLEX, 16, &type);
    EXPECT(type == MPI_COMPLEX16);
    EXPECT_ERROR(MPI_Type_match_size(MPI_TYPECLASS_REAL, 3, &type), MPI_ERR_ARG, "size is 3");
    MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &type);
    EXPECT(type == MPI_DOUBLE_INT);
    MPI_Type_get_value_index(MPI_BYTE, MPI_FLOAT, &type);
    EXPECT(type == MPI_DATATYPE_NULL);
}

CASE(packed_data_is_unpacked_in_the_same_order)
{
    const int numbers[] = {1, 2, 3, 4, 5};
    const double real = 0.5;
    char packed[20];
    int position = 0;
    MPI_Count wide_position;
    MPI_Type_vector(3, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Pack(numbers, 1, type, packed, sizeof packed, &position, MPI_COMM_WORLD);
    wide_position = position;
    MPI_Pack_c(&real, 1, MPI_DOUBLE, packed, sizeof packed, &wide_position, MPI_COMM_WORLD);
    EXPECT_EQUAL(wide_position, 20);
    EXPECT_ERROR(MPI_Pack(numbers, 1, type, packed, sizeof packed, &position, MPI_COMM_WORLD),
                 MPI_ERR_TRUNCATE, "outsize is 20 and position is 12, but the data takes 12 bytes");

    int back[3];
    double real_back;
    position = 0;
    MPI_Unpack(packed, sizeof packed, &position, back, 3, MPI_INT, MPI_COMM_WORLD);
    wide_position = position;
    MPI_Unpack_c(packed, sizeof packed, &wide_position, &real_back, 1, MPI_DOUBLE, MPI_COMM_WORLD);
    EXPECT(back[0] == 1 && back[1] == 3 && back[2] == 5 && real_back == 0.5);
    EXPECT_ERROR(MPI_Unpack(packed, 20, &position, back, 3, MPI_INT, MPI_COMM_WORLD), MPI_ERR_TRUNCATE,
                 "insize is 20");

    MPI_Pack_size(INT_MAX, type, MPI_COMM_WORLD, &position);
    MPI_Pack_size_c(INT_MAX, type, MPI_COMM_WORLD, &wide_position);
    EXPECT(position == MPI_UNDEFINED && wide_position == 12LL * INT_MAX);
    MPI_Type_free(&type);
}

CASE(external32_is_big_endian_and_gives_a_long_four_bytes)
{
    long number = -2;
    double real = 1;
    char packed[12];
    MPI_Aint position = 0;
    MPI_Count wide_position = 4;
    MPI_Pack_external("external32", &number, 1, MPI_LONG, packed, 12, &position);
    MPI_Pack_external_c("external32", &real, 1, MPI_DOUBLE, packed, 12, &wide_position);
    EXPECT(position == 4 && wide_position == 12 &&
           memcmp(packed, "\xff\xff\xff\xfe\x3f\xf0\0\0\0\0\0", 12) == 0);

    number = real = position = 0;
    wide_position = 4;
    MPI_Unpack_external("external32", packed, 12, &position, &number, 1, MPI_LONG);
    MPI_Unpack_external_c("external32", packed, 12, &wide_position, &real, 1, MPI_DOUBLE);
    EXPECT(number == -2 && real == 1);

    MPI_Pack_external_size("external32", 3, MPI_LONG_INT, &position);
    MPI_Pack_external_size_c("external32", 3, MPI_WCHAR, &wide_position);
    EXPECT(position == 24 && wide_position == 6);
}

CASE(bad_arguments_are_named)
{
    int number = 0;
    EXPECT_ERROR(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT, "count is -1");
    EXPECT_ERROR(MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &type), MPI_ERR_TYPE, "oldtype is the null");
    EXPECT_ERROR(MPI_Type_contiguous_c(LLONG_MAX, MPI_INT, &type), MPI_ERR_VALUE_TOO_LARGE, "64 bits");
    EXPECT_ERROR(MPI_Type_vector(1, -2, 1, MPI_INT, &type), MPI_ERR_ARG, "blocklength is -2");
    EXPECT_ERROR(MPI_Type_indexed(2, INTS(1, -1), INTS(0, 1), MPI_INT, &type), MPI_ERR_ARG,
                 "array_of_blocklengths[1] is -1");
    EXPECT_ERROR(MPI_Type_indexed(2, INTS(1, 1), NULL, MPI_INT, &type), MPI_ERR_ARG,
                 "array_of_displacements is a null");
    EXPECT_ERROR(MPI_Type_create_subarray(1, INTS(4), INTS(2), INTS(3), MPI_ORDER_C, MPI_INT, &type),
                 MPI_ERR_ARG, "array_of_starts[0] is 3, but must be at most 2");
    EXPECT_ERROR(MPI_Type_create_subarray(1, INTS(4), INTS(2), INTS(0), 0, MPI_INT, &type), MPI_ERR_ARG,
                 "order is 0");
    EXPECT_ERROR(MPI_Type_create_darray(2, 0, 1, INTS(9), INTS(MPI_DISTRIBUTE_BLOCK), INTS(4), INTS(2),
                                        MPI_ORDER_C, MPI_INT, &type),
                 MPI_ERR_ARG, "array_of_dargs[0] is 4, but must be at least 5");
    EXPECT_ERROR(MPI_Type_create_darray(3, 0, 1, INTS(9), INTS(MPI_DISTRIBUTE_CYCLIC), INTS(1), INTS(2),
                                        MPI_ORDER_C, MPI_INT, &type),
                 MPI_ERR_ARG, "not the product");

    type = MPI_INT;
    EXPECT_ERROR(MPI_Type_free(&type), MPI_ERR_TYPE, "MPI_INT, which is predefined");
    EXPECT_ERROR(MPI_Type_get_contents(type, 0, 0, 0, NULL, NULL, NULL), MPI_ERR_TYPE, "no contents");

    MPI_Type_contiguous(1, MPI_INT, &type);
    const MPI_Datatype stale = type;
    EXPECT_ERROR(MPI_Send(&number, 1, type, rank, 0, MPI_COMM_WORLD), MPI_ERR_TYPE, "has not been committed");
    MPI_Type_free(&type);
    EXPECT_ERROR(MPI_Type_size(stale, &number), MPI_ERR_TYPE, "has been freed");
}

CASE(ten_thousand_levels_of_nesting_work_and_one_more_is_refused)
{
    enum { levels = 10000 };
    static int numbers[2 * levels + 1];
    static int packed[levels + 1];
    MPI_Datatype deeper;
    type = MPI_INT;
    for (int level = 1; level <= levels; level++) {
        numbers[2 * level] = level;
        MPI_Type_create_struct(2, INTS(1, 1), AINTS(0, 8 * level),
                               TYPES(type, level % 2 ? MPI_UNSIGNED : MPI_INT), &deeper);
        if (level > 1) {
            MPI_Type_free(&type);
        }
        type = deeper;
    }
    EXPECT_ERROR(MPI_Type_dup(type, &deeper), MPI_ERR_TYPE, "more than 10000 levels");

    int position = 0;
    MPI_Type_commit(&type);
    MPI_Pack(numbers, 1, type, packed, sizeof packed, &position, MPI_COMM_WORLD);
    for (int level = 0; level <= levels; level++) {
        EXPECT_EQUAL(packed[level], level);
    }
    MPI_Type_free(&type);
}
