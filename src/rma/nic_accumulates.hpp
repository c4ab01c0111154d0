// Accumulates of single elements by the target's NIC.
//
// Whether an element goes by the NIC depends only on its type and its address, so all origins agree. It does
// not depend on the operation: one that the NIC lacks becomes a loop of compare-and-swap.
#pragma once

#include "rma/nic_atomics.hpp"
#include "rma/origin.hpp"

#include <set>
#include <utility>

namespace moor::rma {

class NicAccumulates {
public:
    NicAccumulates(NicAtomics& nic, Origin& origin) : nic_(nic), origin_(origin) {}

    void set_ordered(bool is_ordered) { is_ordered_ = is_ordered; }

    // These return false if the caller must use the CPU, which is then safe. The last two are for one element
    // that `takes` has accepted. `operand` has its value in the first bytes, and `old_value` may be null.
    bool takes(datatype::Element element);
    bool try_accumulate(const TargetRange& range, const AccumulateOp& op, std::uint64_t operand,
                        void* old_value, CompletionCounter* counter);
    bool try_compare_and_swap(const TargetRange& range, const void* value, const void* expected,
                              void* old_value);

private:
    using Location = std::pair<Rank, Bytes>; // a target, and an aligned word of its memory

    bool is_aligned(const TargetRange& range) const;
    bool try_start(const TargetRange& range, AtomicOp op, CompletionCounter* counter,
                   NicAtomics::Callback callback);
    bool try_by_swapping(const TargetRange& range, const AccumulateOp& op, std::uint64_t operand,
                         void* old_value, CompletionCounter* counter);

    NicAtomics& nic_;
    Origin& origin_;
    bool is_ordered_ = true;
    std::multiset<Location> busy_; // of the operations that are under way
};

} // namespace moor::rma
