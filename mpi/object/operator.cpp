#include "mpi/object/operator.hpp"

#include "engine/lock.hpp"

#include <algorithm>
#include <limits>

namespace moor::mpi {
namespace {

template <class Length>
class UserCallback final : public datatype::UserOperator {
public:
    using Function = std::function<void(void*, void*, Length*, MPI_Datatype*)>;

    UserCallback(Function function, Datatype& type) : function_(std::move(function)), type_(&type) {}

    // A user function whose count is an int gets a longer array in several calls.
    void apply(const void* left, void* right, Count count) const override
    {
        const ScopedHandle<Datatype> scoped(*type_);
        for (Count done = 0; done < count;) {
            const Count part = std::min<Count>(count - done, std::numeric_limits<Length>::max());
            auto length = static_cast<Length>(part);
            MPI_Datatype handle = scoped.handle();
            engine::call_unlocked(function_, type_->layout().item(left, done),
                                  type_->layout().item(right, done), &length, &handle);
            done += part;
        }
    }

private:
    Function function_;
    Ref<Datatype> type_;
};

template <class Length>
Ref<const datatype::UserOperator>
bind_callback(const std::function<void(void*, void*, Length*, MPI_Datatype*)>& function, Datatype& type)
{
    return make_ref<UserCallback<Length>>(function, type);
}

} // namespace

void Operator::define_predefined()
{
    const auto define = [](MPI_Op handle, const char* name, datatype::Operation operation) {
        predefine(handle, make_ref<Operator>(operation, name));
    };
    define(MPI_MAX, "MPI_MAX", datatype::Operation::max);
    define(MPI_MIN, "MPI_MIN", datatype::Operation::min);
    define(MPI_SUM, "MPI_SUM", datatype::Operation::sum);
    define(MPI_PROD, "MPI_PROD", datatype::Operation::product);
    define(MPI_LAND, "MPI_LAND", datatype::Operation::logical_and);
    define(MPI_LOR, "MPI_LOR", datatype::Operation::logical_or);
    define(MPI_LXOR, "MPI_LXOR", datatype::Operation::logical_xor);
    define(MPI_BAND, "MPI_BAND", datatype::Operation::bitwise_and);
    define(MPI_BOR, "MPI_BOR", datatype::Operation::bitwise_or);
    define(MPI_BXOR, "MPI_BXOR", datatype::Operation::bitwise_xor);
    define(MPI_MAXLOC, "MPI_MAXLOC", datatype::Operation::max_location);
    define(MPI_MINLOC, "MPI_MINLOC", datatype::Operation::min_location);
    define(MPI_REPLACE, "MPI_REPLACE", datatype::Operation::replace);
    define(MPI_NO_OP, "MPI_NO_OP", datatype::Operation::no_op);
}

datatype::Reduction Operator::unusual_reduction(Datatype& type) const
{
    const datatype::Layout& layout = type.layout();
    if (name_ == nullptr) {
        const auto bind = [&](const auto& own) { return bind_callback(own, type); };
        return {std::visit(bind, function), is_commutative_, layout};
    }
    if (!is_reduction_) {
        reject(MPI_ERR_OP, "op is {}, which is only for one-sided communication", name_);
    }
    if (layout.size() == 0) {
        constexpr auto nothing = datatype::Operation::no_op;
        return {nothing, datatype::find_kernel(nothing, datatype::Element::byte), layout};
    }
    if (layout.element() == datatype::Element::mixed) {
        reject(MPI_ERR_OP,
               "op is {}, but datatype {} mixes several predefined datatypes\n"
               "  try: an operator of your own, from MPI_Op_create",
               name_, type.label());
    }
    reject(MPI_ERR_OP, "op is {}, which is not defined for datatype {}", name_, type.label());
}

} // namespace moor::mpi
