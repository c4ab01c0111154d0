// The calls that describe a datatype, or find the predefined one that fits a description.
#include "datatype/signature.hpp"
#include "mpi/generated/datatype.hpp"

#include <map>

namespace moor::mpi {
namespace {

using datatype::Element;

void refuse_large_counts(const Datatype& type)
{
    if (!type.contents().large_counts.empty()) {
        reject(MPI_ERR_TYPE, "datatype is {}, which was made by a _c call\n  try: the _c form of this call",
               type.label());
    }
}

template <class Stored, class Given>
std::span<Given> room_for(const std::vector<Stored>& values, const char* limit_name, Count limit,
                          Array<Given> array)
{
    if (limit < std::ssize(values)) {
        reject(MPI_ERR_ARG, "{} is {}, but the datatype has {}", limit_name, limit, values.size());
    }
    return array.first(std::ssize(values));
}

// One of gfortran's kinds.
struct FortranKind {
    int precision;
    int range;
    Element element;
    Element complex;
};

constexpr FortranKind integer_kinds[] = {
    {0, 2, Element::int8, {}},   {0, 4, Element::int16, {}},   {0, 9, Element::int32, {}},
    {0, 18, Element::int64, {}}, {0, 38, Element::int128, {}},
};

constexpr FortranKind real_kinds[] = {
    {6, 37, Element::float32, Element::complex_float32},
    {15, 307, Element::float64, Element::complex_float64},
    {std::numeric_limits<long double>::digits10, -std::numeric_limits<long double>::min_exponent10,
     Element::long_double, Element::complex_long_double},
    {33, 4931, Element::float128, Element::complex_float128},
};

// The same arguments give the same datatype, because the program cannot free it.
Ref<Datatype> parameterized_type(int combiner, int precision, int range)
{
    const bool is_integer = combiner == MPI_COMBINER_F90_INTEGER;
    if (range == MPI_UNDEFINED && (is_integer || precision == MPI_UNDEFINED)) {
        reject(MPI_ERR_ARG, "{} MPI_UNDEFINED", is_integer ? "r is" : "p and r are both");
    }

    static auto* made = new std::map<std::tuple<int, int, int>, Ref<Datatype>>;
    for (const FortranKind& kind : is_integer ? std::span<const FortranKind>(integer_kinds) : real_kinds) {
        if (precision > kind.precision || range > kind.range) {
            continue;
        }
        Ref<Datatype>& type = (*made)[{combiner, precision, range}];
        if (!type) {
            TypeContents contents;
            contents.combiner = combiner;
            contents.integers = is_integer ? std::vector{range} : std::vector{precision, range};
            const Element element = combiner == MPI_COMBINER_F90_COMPLEX ? kind.complex : kind.element;
            type = make_ref<Datatype>(&datatype::layout_of(element), std::move(contents));
        }
        return type;
    }
    if (is_integer) {
        reject(MPI_ERR_ARG, "r is {}, and no kind of integer has that range", range);
    }
    reject(MPI_ERR_ARG, "p is {} and r is {}, and no kind of real has that precision and range", precision,
           range);
}

} // namespace

void call::type_create_f90_integer(int range, Ref<Datatype>& type)
{
    type = parameterized_type(MPI_COMBINER_F90_INTEGER, 0, range);
}

void call::type_create_f90_real(int precision, int range, Ref<Datatype>& type)
{
    type = parameterized_type(MPI_COMBINER_F90_REAL, precision, range);
}

void call::type_create_f90_complex(int precision, int range, Ref<Datatype>& type)
{
    type = parameterized_type(MPI_COMBINER_F90_COMPLEX, precision, range);
}

void call::type_match_size(int type_class, int size, MPI_Datatype& match)
{
    std::vector<MPI_Datatype> candidates;
    if (type_class == MPI_TYPECLASS_INTEGER) {
        candidates = {MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8, MPI_INTEGER16};
    } else if (type_class == MPI_TYPECLASS_REAL) {
        candidates = {MPI_REAL2, MPI_REAL4, MPI_REAL8, MPI_REAL16};
    } else if (type_class == MPI_TYPECLASS_COMPLEX) {
        candidates = {MPI_COMPLEX4, MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32};
    } else {
        reject(MPI_ERR_ARG, "typeclass is {}, which is none of MPI_TYPECLASS_INTEGER, _REAL and _COMPLEX",
               type_class);
    }

    for (const MPI_Datatype candidate : candidates) {
        if (find<Datatype>(candidate)->layout().size() == size) {
            match = candidate;
            return;
        }
    }
    reject(MPI_ERR_ARG, "size is {}, and no datatype of that class has it", size);
}

void call::type_get_value_index(Datatype& value, Datatype& index, MPI_Datatype& pair)
{
    const struct {
        MPI_Datatype value;
        MPI_Datatype index;
        MPI_Datatype pair;
    } rows[] = {
        {MPI_SHORT, MPI_INT, MPI_SHORT_INT},
        {MPI_INT, MPI_INT, MPI_2INT},
        {MPI_LONG, MPI_INT, MPI_LONG_INT},
        {MPI_FLOAT, MPI_INT, MPI_FLOAT_INT},
        {MPI_DOUBLE, MPI_INT, MPI_DOUBLE_INT},
        {MPI_LONG_DOUBLE, MPI_INT, MPI_LONG_DOUBLE_INT},
        {MPI_INTEGER, MPI_INTEGER, MPI_2INTEGER},
        {MPI_REAL, MPI_REAL, MPI_2REAL},
        {MPI_DOUBLE_PRECISION, MPI_DOUBLE_PRECISION, MPI_2DOUBLE_PRECISION},
    };
    pair = MPI_DATATYPE_NULL;
    for (const auto& row : rows) {
        if (abi::key_of(row.value) == value.key() && abi::key_of(row.index) == index.key()) {
            pair = row.pair;
        }
    }
}

void call::type_size(Datatype& type, Count& size)
{
    size = type.layout().size();
}

void call::type_get_extent(Datatype& type, Count& lower_bound, Count& extent)
{
    lower_bound = type.layout().lower_bound();
    extent = type.layout().extent();
}

void call::type_get_true_extent(Datatype& type, Count& lower_bound, Count& extent)
{
    lower_bound = type.layout().true_lower_bound();
    extent = type.layout().true_extent();
}

void call::type_extent(Datatype& type, Count& extent)
{
    extent = type.layout().extent();
}

void call::type_lb(Datatype& type, Count& bound)
{
    bound = type.layout().lower_bound();
}

void call::type_ub(Datatype& type, Count& bound)
{
    bound = type.layout().upper_bound();
}

void call::type_get_envelope_c(Datatype& type, Count& integers, Count& addresses, Count& large_counts,
                               Count& datatypes, int& combiner)
{
    const TypeContents& contents = type.contents();
    integers = std::ssize(contents.integers);
    addresses = std::ssize(contents.addresses);
    large_counts = std::ssize(contents.large_counts);
    datatypes = std::ssize(contents.datatypes);
    combiner = contents.combiner;
}

void call::type_get_envelope(Datatype& type, Count& integers, Count& addresses, Count& datatypes,
                             int& combiner)
{
    refuse_large_counts(type);
    Count large_counts = 0;
    type_get_envelope_c(type, integers, addresses, large_counts, datatypes, combiner);
}

void call::type_get_contents_c(Datatype& type, Count max_integers, Count max_addresses,
                               Count max_large_counts, Count max_datatypes, Array<int> integer_array,
                               Array<MPI_Aint> address_array, Array<MPI_Count> large_count_array,
                               Array<MPI_Datatype> datatype_array)
{
    const TypeContents& contents = type.contents();
    if (contents.combiner == MPI_COMBINER_NAMED) {
        reject(MPI_ERR_TYPE, "datatype is {}, which is predefined and has no contents", type.label());
    }
    const auto integers = room_for(contents.integers, "max_integers", max_integers, integer_array);
    const auto addresses = room_for(contents.addresses, "max_addresses", max_addresses, address_array);
    const auto large_counts =
        room_for(contents.large_counts, "max_large_counts", max_large_counts, large_count_array);
    const auto datatypes = room_for(contents.datatypes, "max_datatypes", max_datatypes, datatype_array);

    std::copy(contents.integers.begin(), contents.integers.end(), integers.begin());
    std::copy(contents.addresses.begin(), contents.addresses.end(), addresses.begin());
    std::copy(contents.large_counts.begin(), contents.large_counts.end(), large_counts.begin());
    for (std::size_t i = 0; i < datatypes.size(); i++) {
        datatypes[i] = publish(contents.datatypes[i].get());
    }
}

void call::type_get_contents(Datatype& type, int max_integers, int max_addresses, int max_datatypes,
                             Array<int> integers, Array<MPI_Aint> addresses, Array<MPI_Datatype> datatypes)
{
    refuse_large_counts(type);
    type_get_contents_c(type, max_integers, max_addresses, 0, max_datatypes, integers, addresses,
                        Array<MPI_Count>({"", nullptr}), datatypes);
}

// The standard makes spaces at the end of a name insignificant, but not those at its start.
void call::type_set_name(Datatype& type, std::string_view name)
{
    type.name = object_name(name);
}

void call::type_get_name(Datatype* type, char* name, int& length)
{
    length = copy_text(type != nullptr ? type->name : "MPI_DATATYPE_NULL", name, MPI_MAX_OBJECT_NAME);
}

void call::get_address(const void* location, Count& address)
{
    address = reinterpret_cast<std::intptr_t>(location);
}

MPI_Aint call::aint_add(Count base, Count displacement)
{
    return static_cast<MPI_Aint>(static_cast<std::uint64_t>(base) + displacement);
}

MPI_Aint call::aint_diff(Count left, Count right)
{
    return static_cast<MPI_Aint>(static_cast<std::uint64_t>(left) - right);
}

void call::get_count(const MPI_Status& status, Datatype& type, Count& count)
{
    const Bytes received = abi::size_in(status);
    const Bytes size = type.layout().size();
    if (size == 0) {
        count = received == 0 ? 0 : MPI_UNDEFINED;
    } else {
        count = received % size == 0 ? received / size : MPI_UNDEFINED;
    }
}

void call::get_elements(const MPI_Status& status, Datatype& type, Count& count)
{
    count = datatype::count_elements(type.layout(), abi::size_in(status)).value_or(MPI_UNDEFINED);
}

void call::status_set_elements(MPI_Status& status, Datatype& type, Count count)
{
    const auto size = datatype::size_of_elements(type.layout(), count_argument(named("count", count)));
    if (!size) {
        reject(MPI_ERR_COUNT, "count is {}, and no message of datatype {} has so many elements", count,
               type.label());
    }
    abi::set_outcome(status, *size, abi::is_cancelled(status));
}

} // namespace moor::mpi
