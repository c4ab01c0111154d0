// The checks that all one-sided accesses share, and the bodies that are compiled into their entry points.
#pragma once

#include "mpi/generated/window.hpp"
#include "mpi/object/window.hpp"

namespace moor::mpi {

[[noreturn, gnu::cold]] void reject_target(Count count, const Datatype& type);
[[noreturn, gnu::cold]] void reject_longer(const char* source, Bytes size, const char* destination,
                                           Bytes room);
[[noreturn, gnu::cold]] void reject_derived(const Datatype& type);

inline rma::TargetBuffer target_of(Rank rank, Count displacement, Count count, const Datatype& type)
{
    if (!type.is_committed() || !type.layout().allows(count)) [[unlikely]] {
        reject_target(count, type);
    }
    return {rank, displacement, count, type.layout()};
}

inline void require_room(const char* source, Bytes size, const char* destination, Bytes room)
{
    if (size > room) [[unlikely]] {
        reject_longer(source, size, destination, room);
    }
}

inline void put_data(const Data& origin, const rma::TargetBuffer& target, Window& win,
                     rma::CompletionCounter* counter)
{
    if (win.is_target("target_rank", target.rank)) [[likely]] {
        const datatype::Buffer buffer = origin.buffer();
        require_room("origin", buffer.size, "target", target.size());
        win.core.put(buffer, target, counter);
    }
}

inline void get_data(const Data& origin, const rma::TargetBuffer& target, Window& win,
                     rma::CompletionCounter* counter)
{
    if (win.is_target("target_rank", target.rank)) [[likely]] {
        const datatype::Buffer buffer = origin.buffer();
        require_room("target", target.size(), "origin", buffer.size);
        win.core.get(buffer, target, counter);
    }
}

inline void call::put(const Data& origin_addr, int target_rank, Count target_disp, Count target_count,
                      Datatype& target_datatype, Window& win)
{
    put_data(origin_addr, target_of(target_rank, target_disp, target_count, target_datatype), win, nullptr);
}

inline void call::get(const Data& origin_addr, int target_rank, Count target_disp, Count target_count,
                      Datatype& target_datatype, Window& win)
{
    get_data(origin_addr, target_of(target_rank, target_disp, target_count, target_datatype), win, nullptr);
}

inline void call::fetch_and_op(Address origin_addr, void* result_addr, Datatype& datatype, int target_rank,
                               Count target_disp, Operator& op, Window& win)
{
    const datatype::Layout& layout = datatype.layout();
    if (!layout.is_element()) [[unlikely]] {
        reject_derived(datatype);
    }
    const rma::AccumulateOp update = op.accumulation(datatype, 1);
    const datatype::Buffer operand =
        layout.buffer(update.has_operand() ? non_null<const void>(origin_addr) : nullptr, 1);
    const datatype::Buffer result = layout.buffer(result_addr, 1);
    if (win.is_target("target_rank", target_rank)) [[likely]] {
        win.core.accumulate(update, operand, &result, {target_rank, target_disp, 1, layout}, nullptr);
    }
}

inline void call::win_flush(int rank, Window& win)
{
    if (win.is_target("rank", rank)) [[likely]] {
        win.core.flush(rank, rma::Completion::remote);
    }
}

inline void call::win_flush_local(int rank, Window& win)
{
    if (win.is_target("rank", rank)) [[likely]] {
        win.core.flush(rank, rma::Completion::local);
    }
}

} // namespace moor::mpi
