// ranks: 1
// transports: shm
/* Whatever a kernel does must give the bytes that the CPU gives for the same call. */
#include "buffers.h"

#include <stdint.h>

static unsigned seed = 25;

static int below(int limit)
{
    return rand_r(&seed) % limit;
}

static void* random_bytes(size_t bytes)
{
    unsigned char* data = malloc(bytes);
    for (size_t index = 0; index < bytes; index++) {
        data[index] = below(256);
    }
    return data;
}

static void* copy_of(const void* data, size_t bytes)
{
    return memcpy(malloc(bytes), data, bytes);
}

/* Its blocks never overlap, so it can be unpacked into. */
static MPI_Datatype random_type(int depth)
{
    const MPI_Datatype leaves[] = {MPI_CHAR,      MPI_SHORT, MPI_INT, MPI_DOUBLE, MPI_C_DOUBLE_COMPLEX,
                                   MPI_DOUBLE_INT};
    MPI_Datatype made;
    if (depth == 0) {
        MPI_Type_dup(leaves[below(LENGTH(leaves))], &made);
        return made;
    }
    enum { MOST = 7 };
    const int blocks = 1 + below(MOST);
    const int form = below(3);
    const int is_reversed = below(4) == 0;
    MPI_Datatype parts[MOST];
    int lengths[MOST];
    MPI_Aint offsets[MOST];
    MPI_Aint end = 0;
    for (int step = 0; step < blocks; step++) {
        const int block = is_reversed ? blocks - 1 - step : step;
        const int first = is_reversed ? blocks - 1 : 0;
        MPI_Aint lower;
        MPI_Aint extent;
        parts[block] = step == 0 || form == 2 ? random_type(depth - 1) : parts[first];
        lengths[block] = step == 0 || form == 2 ? 1 + below(3) : lengths[first];
        MPI_Type_get_extent(parts[block], &lower, &extent);
        offsets[block] = end - lower;
        end += extent * (lengths[block] + (form == 0 ? 1 : below(3)));
    }
    MPI_Type_create_struct(blocks, lengths, offsets, parts, &made);
    for (int block = 0; block < (form == 2 ? blocks : 1); block++) {
        MPI_Type_free(&parts[block]);
    }
    return made;
}

CASE(random_datatypes_pack_and_unpack_as_on_the_host)
{
    for (int round = 0; round < 150; round++) {
        MPI_Datatype type = random_type(1 + round % 3);
        MPI_Aint lower;
        MPI_Aint extent;
        int bytes;
        const int count = 1 + below(5);
        const int shift = round % 5 == 0 ? below(16) : 0;
        MPI_Type_commit(&type);
        MPI_Type_get_extent(type, &lower, &extent);
        MPI_Pack_size(count, type, WORLD, &bytes);
        const size_t span = count * extent + shift;
        const struct buffer items = buffer_in(DEVICE, random_bytes(span), span);
        const struct buffer packed = buffer_in(round % 2 == 0 ? DEVICE : HOST, random_bytes(bytes), bytes);
        char* expected_items = copy_of(items.twin, span);
        char* expected_packed = malloc(bytes);
        void* other = copy_of(packed.twin, bytes);

        MPI_Pack(expected_items + shift - lower, count, type, expected_packed, bytes, &(int){0}, WORLD);
        MPI_Pack((char*)items.data + shift - lower, count, type, packed.data, bytes, &(int){0}, WORLD);
        EXPECT_EQUAL(memcmp(download(packed), expected_packed, bytes), 0);

        memcpy(packed.twin, other, bytes);
        upload(packed);
        MPI_Unpack(other, bytes, &(int){0}, expected_items + shift - lower, count, type, WORLD);
        MPI_Unpack(packed.data, bytes, &(int){0}, (char*)items.data + shift - lower, count, type, WORLD);
        EXPECT_EQUAL(memcmp(download(items), expected_items, span), 0);

        free(other);
        free(expected_items);
        free(expected_packed);
        release(items);
        release(packed);
        MPI_Type_free(&type);
    }
}

/* Every other round has the differences of the addresses from the first. */
CASE(a_datatype_of_addresses_may_span_kinds_of_memory)
{
    enum { COUNT = 1000 };
    const int layouts[][3] = {{DEVICE, DEVICE, MANAGED}, {HOST, DEVICE, HOST}, {DEVICE, PINNED, DEVICE}};
    for (int round = 0; round < 2 * LENGTH(layouts); round++) {
        const int layout = round / 2;
        struct buffer parts[3];
        MPI_Aint addresses[3];
        MPI_Datatype type;
        for (int part = 0; part < 3; part++) {
            parts[part] = blank_in(layouts[layout][part], COUNT);
        }
        void* const base = round % 2 == 0 ? MPI_BOTTOM : parts[0].data;
        for (int part = 0; part < 3; part++) {
            addresses[part] = MPI_Aint_diff((MPI_Aint)parts[part].data, (MPI_Aint)base);
        }
        MPI_Type_create_hindexed_block(3, COUNT, addresses, MPI_INT, &type);
        MPI_Type_commit(&type);
        const struct buffer whole = filled_in(DEVICE, 3 * COUNT, layout);
        const struct buffer back = blank_in(DEVICE, 3 * COUNT);

        MPI_Sendrecv(whole.data, 3 * COUNT, MPI_INT, 0, 0, base, 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Pack(base, 1, type, back.data, 3 * COUNT * sizeof(int), &(int){0}, WORLD);
        EXPECT_MESSAGE(download(back), 3 * COUNT, rank, layout);
        for (int part = 0; part < 3; part++) {
            EXPECT_EQUAL(memcmp(download(parts[part]), (int*)whole.twin + part * COUNT, COUNT * sizeof(int)),
                         0);
            release(parts[part]);
        }
        release(whole);
        release(back);
        MPI_Type_free(&type);
    }
}

/* Half of the 16-bit words are zero, so that values tie and logical operands are false. No word has the bit
 * that an infinity or a NaN needs in the top word of any format, since a NaN's own bits may differ. */
static struct buffer random_operand(enum memory memory, size_t bytes, int is_floating)
{
    uint16_t* words = random_bytes(bytes);
    for (size_t index = 0; index < bytes / 2; index += 4) {
        const int is_zero = below(3) == 0;
        for (size_t word = index; word < index + 4 && word < bytes / 2; word++) {
            words[word] = is_zero ? 0 : is_floating ? words[word] & 0xbfff : words[word];
        }
    }
    return buffer_in(memory, words, bytes);
}

static void expect_same_reduction(MPI_Datatype type, MPI_Op op, int is_floating, int count, int shift,
                                  enum memory left_memory)
{
    MPI_Aint lower;
    MPI_Aint extent;
    MPI_Type_get_extent(type, &lower, &extent);
    const size_t bytes = count * extent + 16;
    const struct buffer left = random_operand(left_memory, bytes, is_floating);
    const struct buffer right = random_operand(DEVICE, bytes, is_floating);
    char* expected = copy_of(right.twin, bytes);

    const int code = class_of(MPI_Reduce_local((char*)left.twin + shift, expected + shift, count, type, op));
    EXPECT_EQUAL(
        class_of(MPI_Reduce_local((char*)left.data + shift, (char*)right.data + shift, count, type, op)),
        code);
    if (memcmp(download(right), expected, bytes) != 0) {
        char name[MPI_MAX_OBJECT_NAME];
        MPI_Type_get_name(type, name, &(int){0});
        FAIL("operator %#x gives other bytes for %d of %s", (unsigned)MPI_Op_c2f(op), count, name);
    }
    free(expected);
    release(left);
    release(right);
}

CASE(every_operator_gives_the_bits_that_it_gives_on_the_host)
{
    const MPI_Op ops[] = {MPI_MAX,  MPI_MIN,  MPI_SUM, MPI_PROD, MPI_LAND,   MPI_LOR,
                          MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_MAXLOC, MPI_MINLOC};
    const MPI_Datatype whole[] = {MPI_BYTE,    MPI_CHAR,          MPI_INT8_T,   MPI_INT16_T,  MPI_INT32_T,
                                  MPI_INT64_T, MPI_UINT8_T,       MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T,
                                  MPI_LONG,    MPI_UNSIGNED_LONG, MPI_C_BOOL,   MPI_LOGICAL,  MPI_SHORT_INT,
                                  MPI_2INT,    MPI_LONG_INT,      MPI_INTEGER16};
    const MPI_Datatype floating[] = {
        MPI_FLOAT,      MPI_DOUBLE,          MPIX_C_FLOAT16,        MPIX_BFLOAT16,
        MPI_COMPLEX4,   MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX,  MPI_FLOAT_INT,
        MPI_DOUBLE_INT, MPI_2REAL,           MPI_2DOUBLE_PRECISION, MPI_REAL16};
    harness_handle_errors(MPI_ERRORS_RETURN);
    for (int op = 0; op < LENGTH(ops); op++) {
        for (int type = 0; type < LENGTH(whole); type++) {
            expect_same_reduction(whole[type], ops[op], 0, 1001, 0, DEVICE);
        }
        for (int type = 0; type < LENGTH(floating); type++) {
            expect_same_reduction(floating[type], ops[op], 1, 1001, 0, DEVICE);
        }
    }
}

CASE(operands_may_be_unaligned_scattered_or_on_the_host)
{
    const int counts[] = {7, 20000, 1100000};
    MPI_Datatype spread = every_other(2);
    for (int step = 0; step < LENGTH(counts); step++) {
        expect_same_reduction(MPI_INT64_T, MPI_SUM, 0, counts[step], 3, DEVICE);
        expect_same_reduction(MPI_DOUBLE, MPI_SUM, 1, counts[step], 0, HOST);
        expect_same_reduction(MPI_SHORT_INT, MPI_MINLOC, 0, counts[step], 0, PINNED);
        expect_same_reduction(spread, MPI_BXOR, 0, counts[step] / 2, 0, MANAGED);
    }
    MPI_Type_free(&spread);
}
