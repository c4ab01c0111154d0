// Random views against a model of the file, and the representations of data in it.
// ranks: 1 2 5
// network ranks: 3
#include "files.h"

#include <stdint.h>

enum { most_bytes = 1 << 16, untouched = 0xee };

/* All ranks draw the same numbers. */
static unsigned long long seed = 1;

static int draw(int limit)
{
    seed = seed * 6364136223846793005ULL + 1442695040888963407ULL;
    return (int)((seed >> 33) % limit);
}

/* A tile of `period` units of `unit` bytes, each of which belongs to one rank or to none. */
struct tiling {
    int unit;
    int period;
    int displacement;
    int owners[60];
};

static struct tiling draw_tiling(void)
{
    struct tiling tiling = {1 + draw(draw(4) == 0 ? 200 : 9), 1 + draw(60), draw(50), {0}};
    tiling.unit += are_writes_slow() ? 300 : 0;
    const int is_regular = draw(3) == 0;
    const int choices = size + draw(2);
    for (int index = 0; index < tiling.period; index++) {
        tiling.owners[index] = is_regular ? index % choices : draw(choices);
    }
    return tiling;
}

static void set_view_of(MPI_File file, const struct tiling* tiling, MPI_Datatype unit, MPI_Info info)
{
    int places[LENGTH(tiling->owners)];
    int count = 0;
    for (int index = 0; index < tiling->period; index++) {
        if (tiling->owners[index] == rank) {
            places[count++] = index;
        }
    }
    MPI_Datatype picked;
    MPI_Datatype tile;
    MPI_Type_create_indexed_block(count, 1, places, unit, &picked);
    MPI_Type_create_resized(picked, 0, (MPI_Aint)tiling->period * tiling->unit, &tile);
    MPI_File_set_view(file, tiling->displacement, unit, committed(tile), "native", info);
    MPI_Type_free(&picked);
    MPI_Type_free(&tile);
}

/* Where each byte of a rank's view lies, as far as the model reaches. Gives how many whole units that is. */
static int trace_view(const struct tiling* tiling, int owner, int* positions)
{
    int count = 0;
    for (int position = tiling->displacement; position < most_bytes; position++) {
        if (tiling->owners[(position - tiling->displacement) / tiling->unit % tiling->period] == owner) {
            positions[count++] = position;
        }
    }
    return count / tiling->unit;
}

static MPI_Info draw_hints(void)
{
    char text[16];
    MPI_Info info;
    MPI_Info_create(&info);
    snprintf(text, sizeof text, "%d", 1 + draw(size));
    MPI_Info_set(info, "cb_nodes", text);
    snprintf(text, sizeof text, "%d", 500 + draw(draw(2) == 0 ? 3000 : 100000));
    MPI_Info_set(info, "cb_buffer_size", text);
    snprintf(text, sizeof text, "%d", 1 + draw(5000));
    MPI_Info_set(info, "striping_unit", text);
    MPI_Info_set(info, "collective_buffering",
                 (const char*[]){"true", "false", "automatic", "automatic"}[draw(4)]);
    return info;
}

/* Gives how many basic elements have moved. */
static int move_units(MPI_File file, int is_write, int manner, int offset, void* data, int count,
                      MPI_Datatype type)
{
    MPI_Status status;
    MPI_Request request;
    if (manner == 0) {
        is_write ? MPI_File_write_at(file, offset, data, count, type, &status)
                 : MPI_File_read_at(file, offset, data, count, type, &status);
    } else if (manner == 1) {
        is_write ? MPI_File_iwrite_at_all(file, offset, data, count, type, &request)
                 : MPI_File_iread_at_all(file, offset, data, count, type, &request);
        MPI_Wait(&request, &status);
    } else {
        is_write ? MPI_File_write_at_all(file, offset, data, count, type, &status)
                 : MPI_File_read_at_all(file, offset, data, count, type, &status);
    }
    int elements;
    MPI_Get_elements(&status, type, &elements);
    return elements;
}

static unsigned char model[most_bytes];
static int model_size;

/* In memory, a unit is followed by a gap of its own size if `spacing` is 2. */
static void check_one_access(MPI_File file, const struct tiling* tiling, MPI_Datatype unit, int is_write)
{
    static int positions[most_bytes];
    static unsigned char memory[2 * most_bytes];
    static unsigned char expected[2 * most_bytes];
    const int spacing = 1 + draw(2);
    const int manner = draw(4);
    int own_offset = 0;
    int own_count = 0;
    int own_bytes = 0;
    memset(memory, untouched, sizeof memory);
    memset(expected, untouched, sizeof expected);

    for (int owner = 0; owner < size; owner++) {
        const int units = trace_view(tiling, owner, positions);
        const int offset = draw(units + 1);
        const int count = draw(5) == 0 ? 0 : draw(units - offset + 1);
        const int stamp = draw(256);
        for (int byte = 0; byte < count * tiling->unit; byte++) {
            const int position = positions[offset * tiling->unit + byte];
            const int place = byte / tiling->unit * tiling->unit * spacing + byte % tiling->unit;
            if (is_write) {
                model[position] = stamp + byte * 7;
                model_size = position < model_size ? model_size : position + 1;
            }
            if (owner == rank && position < model_size) {
                expected[place] = model[position];
                own_bytes++;
            }
        }
        own_offset = owner == rank ? offset : own_offset;
        own_count = owner == rank ? count : own_count;
    }

    MPI_Datatype spaced;
    MPI_Barrier(WORLD);
    MPI_Type_create_resized(unit, 0, (MPI_Aint)spacing * tiling->unit, &spaced);
    EXPECT_EQUAL(move_units(file, is_write, manner, own_offset, is_write ? expected : memory, own_count,
                            committed(spaced)),
                 own_bytes);
    MPI_Type_free(&spaced);
    if (is_write) {
        EXPECT_EQUAL(peek(memory, sizeof memory), model_size);
    }
    EXPECT(is_write ? memcmp(memory, model, model_size) == 0 : memcmp(memory, expected, sizeof memory) == 0);
}

CASE(random_accesses_through_random_views_agree_with_a_model)
{
    for (int files = are_writes_slow() ? 2 : 6; files > 0; files--) {
        MPI_File file = new_file(MPI_INFO_NULL);
        memset(model, 0, sizeof model);
        model_size = 0;
        for (int views = 0; views < 5; views++) {
            const struct tiling tiling = draw_tiling();
            MPI_Datatype unit;
            MPI_Info info = draw_hints();
            MPI_Type_contiguous(tiling.unit, MPI_BYTE, &unit);
            set_view_of(file, &tiling, committed(unit), info);
            for (int step = 0; step < 4; step++) {
                check_one_access(file, &tiling, unit, step == 1);
            }
            MPI_Type_free(&unit);
            MPI_Info_free(&info);
        }
        MPI_File_close(&file);
    }
}

CASE(a_collective_access_skips_a_hole_of_any_length)
{
    const MPI_Aint hole = 1L << 36;
    const int values[] = {rank, -rank};
    int read[2];
    MPI_Datatype far;
    MPI_File file = new_file(MPI_INFO_NULL);
    MPI_Type_create_resized(MPI_INT, 0, hole, &far);
    MPI_File_set_view(file, 4L * rank, MPI_INT, committed(far), "native", MPI_INFO_NULL);
    MPI_Type_free(&far);
    MPI_File_write_at_all(file, 0, values, 2, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, 0, read, 2, MPI_INT, MPI_STATUS_IGNORE);
    EXPECT(read[0] == rank && read[1] == -rank);
    MPI_File_close(&file);
}

CASE(a_view_for_reading_may_overlap_itself_but_not_descend)
{
    char letters[7] = "";
    MPI_Datatype twice;
    MPI_File file = new_file(MPI_INFO_NULL);
    MPI_File reader;
    MPI_File_write_all(file, "abcdef", rank == 0 ? 6 : 0, MPI_CHAR, MPI_STATUS_IGNORE);
    MPI_File_open(WORLD, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &reader);
    MPI_Type_create_indexed_block(2, 2, (int[]){0, 1}, MPI_CHAR, &twice);
    MPI_File_set_view(reader, 0, MPI_CHAR, committed(twice), "native", MPI_INFO_NULL);
    MPI_File_read_all(reader, letters, 6, MPI_CHAR, MPI_STATUS_IGNORE);
    EXPECT_TEXT(letters, "abbcde");
    MPI_Type_free(&twice);
    MPI_Type_create_indexed_block(2, 1, (int[]){3, 0}, MPI_CHAR, &twice);
    EXPECT_ERROR(MPI_File_set_view(reader, 0, MPI_CHAR, committed(twice), "native", MPI_INFO_NULL),
                 MPI_ERR_IO, "ascend");
    MPI_Type_free(&twice);
    MPI_File_close(&reader);
    MPI_File_close(&file);
}

/* A long has 4 bytes in external32, so displacements that count longs shrink with it. */
CASE(external32_is_big_endian_and_scales_the_view)
{
    enum { count = 700 };
    long values[count + 1];
    static unsigned char contents[4 * 8 * count];
    MPI_Datatype column;
    MPI_Status status;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", "1001");
    MPI_File file = new_file(info);
    MPI_Info_free(&info);
    MPI_Type_create_subarray(1, &size, (int[]){1}, &rank, MPI_ORDER_C, MPI_LONG, &column);
    MPI_File_set_view(file, 0, MPI_LONG, committed(column), "external32", MPI_INFO_NULL);

    MPI_Aint extent;
    MPI_Count large_extent;
    MPI_File_get_type_extent(file, column, &extent);
    MPI_File_get_type_extent_c(file, MPI_LONG_DOUBLE, &large_extent);
    EXPECT(extent == 4L * size && large_extent == 16);
    MPI_Type_free(&column);

    for (int index = 0; index < count; index++) {
        values[index] = -1 - (index * size + rank);
    }
    MPI_File_write_at_all(file, 0, values, count, MPI_LONG, &status);
    EXPECT_EQUAL(count_in(&status, MPI_LONG), count);
    EXPECT_EQUAL(peek(contents, sizeof contents), 4 * count * size);
    for (int index = 0; index < count * size; index++) {
        const unsigned char expected[] = {0xff, 0xff, ~(index >> 8), ~index};
        EXPECT(memcmp(contents + 4L * index, expected, 4) == 0);
    }
    for (int manner = 0; manner < 3; manner++) {
        memset(values, 0, sizeof values);
        EXPECT_EQUAL(move_units(file, 0, manner, 0, values, count + 1, MPI_LONG), count);
        for (int index = 0; index <= count; index++) {
            EXPECT_EQUAL(values[index], index < count ? -1 - (index * size + rank) : 0);
        }
    }
    MPI_File_close(&file);
}

/* A representation that keeps an int in 2 bytes, and refuses one that does not fit. */
static int short_extent(MPI_Datatype type, MPI_Aint* extent, void* state)
{
    (void)state;
    *extent = 2;
    return type == MPI_INT ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int widen(void* memory, MPI_Datatype type, int count, void* stored, MPI_Offset position, void* state)
{
    for (int index = 0; index < count; index++) {
        ((int*)memory)[position + index] = ((int16_t*)stored)[index];
    }
    return state == &seed && type != MPI_DATATYPE_NULL ? MPI_SUCCESS : MPI_ERR_ARG;
}

static int narrow(void* memory, MPI_Datatype type, MPI_Count count, void* stored, MPI_Offset position,
                  void* state)
{
    (void)type;
    (void)state;
    for (int index = 0; index < count; index++) {
        if (((int*)memory)[position + index] > INT16_MAX) {
            return MPI_ERR_ARG;
        }
        ((int16_t*)stored)[index] = (int16_t)((int*)memory)[position + index];
    }
    return MPI_SUCCESS;
}

CASE(the_programs_own_representation_is_converted_by_its_functions)
{
    enum { count = 60 };
    int values[count];
    int16_t contents[8 * count];
    MPI_Register_datarep("from shorts", widen, MPI_CONVERSION_FN_NULL, short_extent, &seed);
    MPI_Register_datarep_c("to shorts", MPI_CONVERSION_FN_NULL_C, narrow, short_extent, NULL);
    EXPECT_ERROR(MPI_Register_datarep("native", NULL, NULL, short_extent, NULL), MPI_ERR_DUP_DATAREP,
                 "native");

    MPI_Info info;
    MPI_Datatype triple;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", "50");
    MPI_File file = new_file(info);
    MPI_Info_free(&info);
    MPI_Type_contiguous(3, MPI_INT, &triple);
    view_a_column(file, MPI_INT, 2, "to shorts");
    for (int index = 0; index < count; index++) {
        values[index] = index * size + rank;
    }
    MPI_File_write_all(file, values, count / 3, committed(triple), MPI_STATUS_IGNORE);
    EXPECT_EQUAL(peek(contents, sizeof contents), 2 * count * size);
    for (int index = 0; index < count * size; index++) {
        EXPECT_EQUAL(contents[index], index);
    }

    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    values[0] = 1 << 20;
    EXPECT_ERROR(MPI_File_write(file, values, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_CONVERSION,
                 "to shorts");
    view_a_column(file, MPI_INT, 2, "from shorts");
    memset(values, 0, sizeof values);
    EXPECT_EQUAL(move_units(file, 0, 1, 0, values, count / 3, triple), count);
    for (int index = 0; index < count; index++) {
        EXPECT_EQUAL(values[index], index * size + rank);
    }
    MPI_Type_free(&triple);
    MPI_File_close(&file);
}
