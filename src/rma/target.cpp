#include "rma/target.hpp"

#include "engine/engine.hpp"

#include <mutex>

namespace moor::rma {

using datatype::plain_bytes;
using protocol::Opcode;
using protocol::OpHeader;

Target::Target(comm::AsyncMessages& messages, const RegionSet& regions, std::span<std::byte> memory,
               SegmentLocks& locks)
    : messages_(messages),
      regions_(regions),
      memory_(memory),
      locks_(locks),
      receive_buffer_(new std::byte[protocol::max_op_size])
{
    receive_.is_internal = true;
    receive_.target = this;
    receive_.on_done = [](engine::Request& request) {
        Target& target = *static_cast<OpReceive&>(request).target;
        if (!target.is_closing_) {
            target.handle_op(request.status.source);
            target.post_receive();
        }
    };
    post_receive();
}

void Target::post_receive()
{
    messages_.engine().start_receive(receive_, messages_.envelope(engine::any_source, protocol::op_tag),
                                     plain_bytes(receive_buffer_.get(), protocol::max_op_size));
}

void Target::close()
{
    is_closing_ = true;
    messages_.engine().revoke_memory(&regions_);
    messages_.engine().cancel(receive_);
    messages_.engine().wait(receive_);
}

void Target::handle_op(Rank origin)
{
    OpHeader header;
    std::memcpy(&header, receive_buffer_.get(), sizeof header);
    const std::span runs(reinterpret_cast<const StridedRun*>(receive_buffer_.get() + sizeof header),
                         header.run_count);

    switch (header.opcode) {
    case Opcode::put_bulk:
    case Opcode::get_bulk:
        handle_bulk(origin, header, runs.front());
        break;
    case Opcode::lock:
        if (header.lock == LockKind::shared_deferred && locks_.epoch.has_queue()) {
            reply(origin, header.reply_tag, false);
            break;
        }
        locks_.epoch.remote_waiters++;
        waiters_.push_back({locks_.epoch.request(header.lock), origin, header.reply_tag});
        grant_locks();
        break;
    case Opcode::unlock:
        locks_.epoch.release(header.lock);
        grant_locks();
        [[fallthrough]];
    case Opcode::flush:
        std::atomic_thread_fence(std::memory_order_seq_cst);
        reply(origin, header.reply_tag, range_errors_.erase(origin) == 0);
        break;
    case Opcode::lock_changed:
        grant_locks();
        break;
    case Opcode::get_key: {
        const engine::RemoteKey key =
            messages_.engine().export_memory(messages_.peer(origin), &regions_, memory_);
        messages_.send_copy(origin, header.reply_tag, std::as_bytes(std::span(&key, 1)));
        break;
    }
    default:
        handle_access(origin, header, runs, receive_buffer_.get() + sizeof header + runs.size_bytes());
    }
}

void Target::handle_access(Rank origin, const OpHeader& header, std::span<const StridedRun> runs,
                           const std::byte* data)
{
    const bool has_reply = header.opcode != Opcode::put && header.opcode != Opcode::accumulate;
    if (!regions_.contains(runs)) {
        has_reply ? reply(origin, header.reply_tag, false) : void(range_errors_.insert(origin));
        return;
    }
    if (header.opcode == Opcode::put) {
        datatype::scatter_runs(runs, regions_.base(), data);
        return;
    }

    values_.resize(2 * header.size);
    std::byte* const old_values = values_.data();
    std::byte* const new_values = old_values + header.size;
    {
        const std::lock_guard guard(locks_.accumulate);
        datatype::gather_runs(runs, regions_.base(), old_values);
        if (header.opcode == Opcode::compare_and_swap) {
            if (std::memcmp(old_values, data + header.size, header.size) == 0) {
                datatype::scatter_runs(runs, regions_.base(), data);
            }
        } else if (header.op.has_operand()) {
            std::memcpy(new_values, old_values, header.size);
            apply(header.op, plain_bytes(data, header.size), plain_bytes(new_values, header.size));
            datatype::scatter_runs(runs, regions_.base(), new_values);
        }
    }
    if (has_reply) {
        messages_.send_copy(origin, header.reply_tag, std::span(old_values, header.size));
    }
}

// The data of an out-of-range put is received into an empty buffer, which discards it.
void Target::handle_bulk(Rank origin, const OpHeader& header, const StridedRun& run)
{
    const bool is_inside = regions_.contains(run.offset, run.size);
    const Buffer memory =
        datatype::bytes_at(datatype::displace(regions_.base(), run.offset), is_inside ? run.size : 0);
    const int tag = header.reply_tag;
    if (header.opcode == Opcode::get_bulk) {
        messages_.send(origin, tag, memory);
    } else {
        messages_.receive(origin, tag + 1, memory,
                          [this, origin, tag, is_inside](Bytes) { reply(origin, tag, is_inside); });
    }
}

void Target::reply(Rank origin, int tag, bool is_success)
{
    const std::byte success = {};
    messages_.send_copy(origin, tag, std::span(&success, is_success ? 1 : 0));
}

// The list is in ticket order, so one pass grants every request that can be granted.
void Target::grant_locks()
{
    std::erase_if(waiters_, [this](const RemoteWaiter& waiting) {
        if (!locks_.epoch.try_acquire(waiting.request)) {
            return false;
        }
        locks_.epoch.remote_waiters--;
        reply(waiting.origin, waiting.reply_tag, true);
        return true;
    });
}

} // namespace moor::rma
