// A reduction operator: one of the standard's, or a function of the program's.
#pragma once

#include "datatype/reduction.hpp"
#include "mpi/object/datatype.hpp"
#include "rma/accumulate.hpp"

#include <functional>
#include <variant>

namespace moor::mpi {

class Operator : public Object {
public:
    using Handle = MPI_Op;
    static constexpr Handle null_handle = MPI_OP_NULL;
    static constexpr int error_class = MPI_ERR_OP;
    static constexpr const char* noun = "operator";
    static void define_predefined();

    using Function = std::variant<std::function<MPI_User_function>, std::function<MPI_User_function_c>>;

    Operator(datatype::Operation operation, const char* name)
        : operation_(operation),
          is_reduction_(operation < datatype::Operation::replace),
          is_commutative_(is_reduction_),
          name_(name)
    {
    }

    Operator(Function own, bool commutative) : is_commutative_(commutative), function(std::move(own)) {}

    bool is_commutative() const { return is_commutative_; }

    // Throws if the operator is not defined for the datatype. The result stays valid after the program has
    // freed both.
    datatype::Reduction reduction(Datatype& type) const
    {
        if (is_reduction_) [[likely]] {
            if (const datatype::Kernel kernel = datatype::find_kernel(operation_, type.layout().element())) {
                return {operation_, kernel, type.layout()};
            }
        }
        return unusual_reduction(type);
    }

    // Likewise for `count` items of an accumulate, which allows no user-defined operator. Like other MPIs, it
    // treats bytes as unsigned integers, and accepts any pair of predefined handles if there are no items.
    rma::AccumulateOp accumulation(Datatype& type, Count count) const
    {
        if (name_ == nullptr) [[unlikely]] {
            reject(MPI_ERR_OP, "op is from MPI_Op_create, but an accumulate takes only a predefined one");
        }
        const datatype::Element element = type.layout().element();
        if (!is_reduction_ || datatype::find_kernel(operation_, element) != nullptr) [[likely]] {
            return {operation_, element};
        }
        if (element == datatype::Element::byte && operation_ < datatype::Operation::max_location) {
            return {operation_, datatype::Element::uint8};
        }
        if (count != 0) {
            unusual_reduction(type);
        }
        return {datatype::Operation::replace, datatype::Element::byte}; // of no bytes
    }

private:
    datatype::Reduction unusual_reduction(Datatype& type) const;

    datatype::Operation operation_ = {};
    bool is_reduction_ = false; // predefined, and not only for one-sided communication
    bool is_commutative_;
    const char* name_ = nullptr; // null for the program's own

public:
    Function function; // empty in the predefined ones
};

} // namespace moor::mpi
