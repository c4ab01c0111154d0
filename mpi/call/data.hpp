// A buffer, a count and a datatype as one argument.
#pragma once

#include "datatype/layout.hpp"
#include "mpi/call/arguments.hpp"

#include <variant>

namespace moor::mpi {

// Checked, and with a committed datatype. It keeps nothing alive.
struct Data {
    std::byte* origin;
    Count count;
    Datatype* type;

    const datatype::Layout& layout() const { return type->layout(); }
    datatype::Buffer buffer() const { return layout().buffer(origin, count); }
};

class Address : public Named<const void*> {
public:
    template <class Memory>
    explicit Address(Named<Memory*> address) : Named{address.name, address.value}
    {
    }

    bool is_in_place() const { return value == MPI_IN_PLACE; }
};

// The slow check, for data that failed the quick one. Returns its datatype if it is valid, and throws
// otherwise.
[[gnu::cold]] Datatype& check_unusual_data(const char* address_name, const void* address,
                                           const char* count_name, Count count, const char* type_name,
                                           MPI_Datatype handle);

// Refuses MPI_IN_PLACE.
template <class Memory, class Integer>
[[gnu::always_inline]] inline Data data_argument(Named<Memory*> address, Named<Integer> count,
                                                 Named<MPI_Datatype> handle)
{
    Datatype* type = find<Datatype>(handle.value);
    if (type == nullptr || !type->is_committed() || !type->layout().allows(count.value) ||
        (address.value == nullptr && count.value != 0) || address.value == MPI_IN_PLACE) [[unlikely]] {
        type = &check_unusual_data(address.name, address.value, count.name, count.value, handle.name,
                                   handle.value);
    }
    return {datatype::displace(address.value, 0), count.value, type};
}

// Data that may be MPI_IN_PLACE, or that is significant only at some ranks.
class DeferredData {
public:
    template <class Memory, class Integer>
    DeferredData(Named<Memory*> address, Named<Integer> count, Named<MPI_Datatype> type)
        : address_(address), count_{count.name, count.value}, type_(type)
    {
    }

    const Address& address() const { return address_; }
    bool is_in_place() const { return address_.is_in_place(); }
    Data get() const { return data_argument<const void>(address_, count_, type_); }

private:
    Address address_;
    Named<Count> count_;
    Named<MPI_Datatype> type_;
};

// Blocks with a count and a displacement each, and either one datatype or one each. Unchecked until `get`.
class DeferredBlocks {
public:
    template <class Memory, class Integer, class Displacement, class Types>
    DeferredBlocks(Named<Memory*> address, Named<const Integer*> counts,
                   Named<const Displacement*> displacements, Named<Types> types)
        : address_(address), counts_(counts), displacements_(displacements), types_(types)
    {
    }

    bool is_in_place() const { return address_.is_in_place(); }
    std::vector<datatype::Buffer> get(Count length) const;

private:
    Address address_;
    WideArray counts_;
    WideArray displacements_; // in extents if there is one datatype, and else in bytes
    std::variant<Named<MPI_Datatype>, Named<const MPI_Datatype*>> types_;
};

} // namespace moor::mpi
