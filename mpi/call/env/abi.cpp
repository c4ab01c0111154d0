// What a program may ask about the binary interface, and about the Fortran compiler that the datatypes suit.
#include "mpi/generated/abi.hpp"

#include "util/parse_values.hpp"

#include <bit>

namespace moor::mpi {
namespace {

// These are gfortran's, as in mpi/object/datatype.cpp. They are fixed, so a program can only confirm them.
constexpr std::pair<const char*, int> fortran_sizes[] = {
    {"mpi_logical_size", 4}, {"mpi_integer_size", 4}, {"mpi_real_size", 4}, {"mpi_double_precision_size", 8}};

constexpr const char* optional_fortran_types[] = {
    "logical1", "logical2", "logical4",  "logical8",  "logical16",     "integer1", "integer2",
    "integer4", "integer8", "integer16", "real2",     "real4",         "real8",    "real16",
    "complex4", "complex8", "complex16", "complex32", "double_complex"};

// The bytes of a LOGICAL.
std::string fortran_logical(int size, bool value)
{
    if (size < 1 || size > 16 || !std::has_single_bit(static_cast<unsigned>(size))) {
        reject(MPI_ERR_ARG, "logical_size is {}, which is none of 1, 2, 4, 8 and 16", size);
    }
    std::string bytes(size, '\0');
    (std::endian::native == std::endian::little ? bytes.front() : bytes.back()) = value ? 1 : 0;
    return bytes;
}

void claim_only_call(bool& was_called)
{
    if (std::exchange(was_called, true)) {
        reject(MPI_ERR_ABI, "the Fortran compiler has been described before, and that can happen only once");
    }
}

} // namespace

void call::abi_get_version(int& abi_major, int& abi_minor)
{
    abi_major = abi::version;
    abi_minor = abi::subversion;
}

void call::abi_get_info(Ref<Info>& info)
{
    info = make_ref<Info>();
    info->set("mpi_aint_size", std::to_string(sizeof(MPI_Aint)));
    info->set("mpi_count_size", std::to_string(sizeof(MPI_Count)));
    info->set("mpi_offset_size", std::to_string(sizeof(MPI_Offset)));
}

void call::abi_get_fortran_info(Ref<Info>& info)
{
    info = make_ref<Info>();
    for (const auto& [key, size] : fortran_sizes) {
        info->set(key, std::to_string(size));
    }
    for (const char* type : optional_fortran_types) {
        info->set(fmt::format("mpi_{}_supported", type), "true");
    }
}

void call::abi_set_fortran_info(Info& info)
{
    for (const auto& [key, size] : fortran_sizes) {
        if (const auto given = info.get(key); given && parse_integer(*given) != size) {
            reject(MPI_ERR_ABI, "{} is \"{}\", but this library's datatypes need {}", key, *given, size);
        }
    }
    static bool was_called = false;
    claim_only_call(was_called);
}

void call::abi_get_fortran_booleans(int logical_size, void* logical_true, void* logical_false, int& is_set)
{
    fortran_logical(logical_size, true).copy(static_cast<char*>(logical_true), logical_size);
    fortran_logical(logical_size, false).copy(static_cast<char*>(logical_false), logical_size);
    is_set = 1;
}

void call::abi_set_fortran_booleans(int logical_size, void* logical_true, void* logical_false)
{
    if (std::memcmp(fortran_logical(logical_size, true).data(), logical_true, logical_size) != 0 ||
        std::memcmp(fortran_logical(logical_size, false).data(), logical_false, logical_size) != 0) {
        reject(MPI_ERR_ABI,
               "logical_true and logical_false are not 1 and 0, which this library's operators give");
    }
    static bool was_called[17] = {}; // for each size
    claim_only_call(was_called[logical_size]);
}

} // namespace moor::mpi
