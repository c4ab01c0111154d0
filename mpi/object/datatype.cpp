#include "mpi/object/datatype.hpp"

#include "util/unicode.hpp"

namespace moor::mpi {
namespace {

using datatype::Element;
using datatype::Layout;

void define_datatype(MPI_Datatype handle, const char* name, const Layout& layout)
{
    const auto type = make_ref<Datatype>(&layout, TypeContents());
    type->name = name;
    predefine(handle, type);
}

} // namespace

// Fortran's default kinds are gfortran's.
void Datatype::define_predefined()
{
    const struct {
        MPI_Datatype handle;
        const char* name;
        Element element;
    } rows[] = {
        {MPI_CHAR, "MPI_CHAR", Element::character},
        {MPI_SIGNED_CHAR, "MPI_SIGNED_CHAR", Element::int8},
        {MPI_UNSIGNED_CHAR, "MPI_UNSIGNED_CHAR", Element::uint8},
        {MPI_WCHAR, "MPI_WCHAR", Element::wide_character},
        {MPI_SHORT, "MPI_SHORT", Element::int16},
        {MPI_UNSIGNED_SHORT, "MPI_UNSIGNED_SHORT", Element::uint16},
        {MPI_INT, "MPI_INT", Element::int32},
        {MPI_UNSIGNED, "MPI_UNSIGNED", Element::uint32},
        {MPI_LONG, "MPI_LONG", Element::c_long},
        {MPI_UNSIGNED_LONG, "MPI_UNSIGNED_LONG", Element::c_unsigned_long},
        {MPI_LONG_LONG_INT, "MPI_LONG_LONG_INT", Element::int64},
        {MPI_UNSIGNED_LONG_LONG, "MPI_UNSIGNED_LONG_LONG", Element::uint64},
        {MPI_FLOAT, "MPI_FLOAT", Element::float32},
        {MPI_DOUBLE, "MPI_DOUBLE", Element::float64},
        {MPI_LONG_DOUBLE, "MPI_LONG_DOUBLE", Element::long_double},
        {MPI_INT8_T, "MPI_INT8_T", Element::int8},
        {MPI_INT16_T, "MPI_INT16_T", Element::int16},
        {MPI_INT32_T, "MPI_INT32_T", Element::int32},
        {MPI_INT64_T, "MPI_INT64_T", Element::int64},
        {MPI_UINT8_T, "MPI_UINT8_T", Element::uint8},
        {MPI_UINT16_T, "MPI_UINT16_T", Element::uint16},
        {MPI_UINT32_T, "MPI_UINT32_T", Element::uint32},
        {MPI_UINT64_T, "MPI_UINT64_T", Element::uint64},
        {MPI_C_BOOL, "MPI_C_BOOL", Element::logical8},
        {MPI_C_COMPLEX, "MPI_C_COMPLEX", Element::complex_float32},
        {MPI_C_DOUBLE_COMPLEX, "MPI_C_DOUBLE_COMPLEX", Element::complex_float64},
        {MPI_C_LONG_DOUBLE_COMPLEX, "MPI_C_LONG_DOUBLE_COMPLEX", Element::complex_long_double},
        {MPI_AINT, "MPI_AINT", Element::int64},
        {MPI_OFFSET, "MPI_OFFSET", Element::int64},
        {MPI_COUNT, "MPI_COUNT", Element::int64},
        {MPI_BYTE, "MPI_BYTE", Element::byte},
        {MPI_PACKED, "MPI_PACKED", Element::byte},

        {MPI_CXX_BOOL, "MPI_CXX_BOOL", Element::logical8},
        {MPI_CXX_FLOAT_COMPLEX, "MPI_CXX_FLOAT_COMPLEX", Element::complex_float32},
        {MPI_CXX_DOUBLE_COMPLEX, "MPI_CXX_DOUBLE_COMPLEX", Element::complex_float64},
        {MPI_CXX_LONG_DOUBLE_COMPLEX, "MPI_CXX_LONG_DOUBLE_COMPLEX", Element::complex_long_double},

        {MPI_CHARACTER, "MPI_CHARACTER", Element::character},
        {MPI_INTEGER, "MPI_INTEGER", Element::int32},
        {MPI_INTEGER1, "MPI_INTEGER1", Element::int8},
        {MPI_INTEGER2, "MPI_INTEGER2", Element::int16},
        {MPI_INTEGER4, "MPI_INTEGER4", Element::int32},
        {MPI_INTEGER8, "MPI_INTEGER8", Element::int64},
        {MPI_INTEGER16, "MPI_INTEGER16", Element::int128},
        {MPI_LOGICAL, "MPI_LOGICAL", Element::logical32},
        {MPI_LOGICAL1, "MPI_LOGICAL1", Element::logical8},
        {MPI_LOGICAL2, "MPI_LOGICAL2", Element::logical16},
        {MPI_LOGICAL4, "MPI_LOGICAL4", Element::logical32},
        {MPI_LOGICAL8, "MPI_LOGICAL8", Element::logical64},
        {MPI_LOGICAL16, "MPI_LOGICAL16", Element::logical128},
        {MPI_REAL, "MPI_REAL", Element::float32},
        {MPI_DOUBLE_PRECISION, "MPI_DOUBLE_PRECISION", Element::float64},
        {MPI_REAL2, "MPI_REAL2", Element::float16},
        {MPI_REAL4, "MPI_REAL4", Element::float32},
        {MPI_REAL8, "MPI_REAL8", Element::float64},
        {MPI_REAL16, "MPI_REAL16", Element::float128},
        {MPI_COMPLEX, "MPI_COMPLEX", Element::complex_float32},
        {MPI_DOUBLE_COMPLEX, "MPI_DOUBLE_COMPLEX", Element::complex_float64},
        {MPI_COMPLEX4, "MPI_COMPLEX4", Element::complex_float16},
        {MPI_COMPLEX8, "MPI_COMPLEX8", Element::complex_float32},
        {MPI_COMPLEX16, "MPI_COMPLEX16", Element::complex_float64},
        {MPI_COMPLEX32, "MPI_COMPLEX32", Element::complex_float128},

        {MPI_SHORT_INT, "MPI_SHORT_INT", Element::short_int},
        {MPI_2INT, "MPI_2INT", Element::int_int},
        {MPI_LONG_INT, "MPI_LONG_INT", Element::long_int},
        {MPI_FLOAT_INT, "MPI_FLOAT_INT", Element::float_int},
        {MPI_DOUBLE_INT, "MPI_DOUBLE_INT", Element::double_int},
        {MPI_LONG_DOUBLE_INT, "MPI_LONG_DOUBLE_INT", Element::long_double_int},
        {MPI_2INTEGER, "MPI_2INTEGER", Element::int_int},
        {MPI_2REAL, "MPI_2REAL", Element::float_float},
        {MPI_2DOUBLE_PRECISION, "MPI_2DOUBLE_PRECISION", Element::double_double},
    };
    for (const auto& row : rows) {
        define_datatype(row.handle, row.name, datatype::layout_of(row.element));
    }
#ifndef MOOR_STANDARD_ABI
    define_datatype(MPIX_C_FLOAT16, "MPIX_C_FLOAT16", datatype::layout_of(Element::float16));
    define_datatype(MPIX_BFLOAT16, "MPIX_BFLOAT16", datatype::layout_of(Element::bfloat16));

    // The entries of size 0 that set a struct's bounds in the first version of the standard.
    static constinit const Layout lower_marker({.explicit_lower_bound = true});
    static constinit const Layout upper_marker({.explicit_upper_bound = true});
    define_datatype(MPI_LB, "MPI_LB", lower_marker);
    define_datatype(MPI_UB, "MPI_UB", upper_marker);
#endif
}

Datatype::Datatype(Ref<const Layout> layout, TypeContents contents)
    : layout_(std::move(layout)), contents_(std::move(contents))
{
    is_committed_ = is_permanent();
    for (const Ref<Datatype>& part : contents_.datatypes) {
        nesting_ = std::max(nesting_, part->nesting_ + 1);
    }
    if (nesting_ > deepest_nesting) {
        reject(MPI_ERR_TYPE,
               "the datatype would be nested more than {} levels deep\n"
               "  try: one MPI_Type_create_struct with many blocks, rather than adding one block at a time",
               deepest_nesting);
    }
}

std::string Datatype::label() const
{
    return name.empty() ? fmt::format("{:#x}", key()) : printable(name);
}

} // namespace moor::mpi
