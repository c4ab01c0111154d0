#include "rma/origin.hpp"

#include <utility>

namespace moor::rma {
namespace {

// This bounds the memory that an epoch takes, however many operations it has.
constexpr long max_outstanding = 256;

} // namespace

using datatype::plain_bytes;
using protocol::Opcode;
using protocol::OpHeader;

Origin::Origin(comm::AsyncMessages& messages) : messages_(messages) {}

void Origin::put(const TargetRange& range, const Buffer& from, CompletionCounter* counter)
{
    if (!try_contiguous(Direction::write, range, from, counter)) {
        send_in_pieces({Opcode::put}, range, &from, nullptr, counter);
    }
}

void Origin::get(const TargetRange& range, const Buffer& into, CompletionCounter* counter)
{
    if (!try_contiguous(Direction::read, range, into, counter)) {
        send_in_pieces({Opcode::get}, range, nullptr, &into, counter);
    }
}

void Origin::accumulate(const TargetRange& range, const AccumulateOp& op, const Buffer& operand,
                        const Buffer* old_values, CompletionCounter* counter)
{
    OpHeader header = {.opcode = old_values != nullptr ? Opcode::get_accumulate : Opcode::accumulate,
                       .op = op};
    const Bytes updated = op.has_operand() ? operand.size : 0;
    send_in_pieces(header, {range.rank, range.offset, range.layout, updated}, &operand, old_values, counter);

    // Any part of the target buffer beyond the operand is only fetched.
    header.op.operation = datatype::Operation::no_op;
    send_in_pieces(header, range, nullptr, old_values, counter, updated);
}

void Origin::compare_and_swap(const TargetRange& range, const void* value, const void* expected,
                              void* old_value)
{
    runs_.assign(1, {range.offset, range.size});
    OpHeader header = {.opcode = Opcode::compare_and_swap, .size = range.size};
    header.reply_tag = post_reply(range.rank, plain_bytes(old_value, range.size), nullptr);
    std::byte* data = build_message(header, 2 * range.size);
    std::memcpy(data, value, range.size);
    std::memcpy(data + range.size, expected, range.size);
    send_message(range.rank);
}

// A piece is halved until its strided runs fit in one message. After a piece with few runs, the size doubles.
void Origin::send_in_pieces(OpHeader header, const TargetRange& range, const Buffer* from, const Buffer* into,
                            CompletionCounter* counter, Bytes first)
{
    const Bytes element_size = header.op.element_size();
    Bytes piece_limit = protocol::max_data;
    for (Bytes done = first; done < range.size;) {
        header.size = std::min(piece_limit / element_size * element_size, range.size - done);
        flatten(runs_, range.layout, range.offset, done, header.size);
        if (std::ssize(runs_) > protocol::max_runs) {
            piece_limit = header.size / 2;
            continue;
        }
        if (std::ssize(runs_) < protocol::max_runs / 2) {
            piece_limit = std::min(2 * piece_limit, protocol::max_data);
        }

        if (into != nullptr) {
            header.reply_tag = post_reply_piece(range.rank, *into, done, header.size, counter);
        } else {
            outstanding_[range.rank].needs_flush = true;
        }
        std::byte* data = build_message(header, from != nullptr ? header.size : 0);
        if (from != nullptr) {
            datatype::pack(*from, done, data, header.size);
        }
        done += header.size;
        send_message(range.rank);
    }
}

// The fast paths for data that is contiguous at the target: the provider's RMA, or a bulk transfer. Returns
// false if neither applies.
bool Origin::try_contiguous(Direction direction, const TargetRange& range, const Buffer& buffer,
                            CompletionCounter* counter)
{
    if (range.size == 0 || range.size != buffer.size ||
        !range.layout.buffer(nullptr, (range.size - 1) / range.layout.size() + 1).is_contiguous()) {
        return false;
    }
    const Bytes offset = range.offset + range.layout.true_lower_bound();
    if (!try_provider_rma(direction, range.rank, offset, buffer, counter)) {
        if (range.size <= protocol::max_data) {
            return false;
        }
        start_bulk(direction, range.rank, offset, buffer, counter, ++last_serial_);
    }
    throttle();
    return true;
}

// A refusal usually means that the provider's queue is full. So the operation is tried again until those that
// were under way have finished. The channel watches those for stalls.
bool Origin::try_provider_rma(Direction direction, Rank target, Bytes offset, const Buffer& buffer,
                              CompletionCounter* counter)
{
    const long started_before = started_rma_;
    while (!try_post_rma(direction, target, offset, buffer, counter)) {
        const long finished = finished_rma_;
        if (finished >= started_before || !buffer.is_plain() || remote_key_for(target) == nullptr) {
            return false;
        }
        messages_.engine().wait_until([&] { return finished_rma_ != finished; });
    }
    return true;
}

// If a failover aborts the operation, it is retried as a bulk transfer. That is safe: it has not completed,
// so nothing relies on it, and the target closes its old links before it reads the retry.
bool Origin::try_post_rma(Direction direction, Rank target, Bytes offset, const Buffer& buffer,
                          CompletionCounter* counter)
{
    const engine::RemoteKey* key = buffer.is_plain() ? remote_key_for(target) : nullptr;
    if (key == nullptr) {
        return false;
    }
    const engine::RmaOp op = {
        {direction, std::span(buffer.address, buffer.size), {key->start.key, key->start.address + offset}},
        key->rail};
    const comm::AsyncMessages::Callback done = track_unordered(target, counter);
    const std::uint64_t serial = last_serial_;
    const bool has_begun = messages_.try_rma(target, op, [=, this, memory = op.memory](Bytes moved) {
        finished_rma_++;
        if (moved == 0) {
            start_bulk(direction, target, offset, plain_bytes(memory.data(), std::ssize(memory)), counter,
                       serial);
        }
        done(1);
    });
    if (has_begun) {
        started_rma_++;
    } else {
        done(1);
    }
    return has_begun;
}

// Returns the target's remote key, or null. The first operation that could use a key requests it, and goes on
// with messages rather than wait for the reply.
const engine::RemoteKey* Origin::remote_key_for(Rank target)
{
    const PeerId peer = messages_.peer(target);
    if (!messages_.engine().can_rma(peer)) {
        return nullptr;
    }
    const auto [entry, is_new] = remote_keys_.try_emplace(target);
    std::optional<engine::RemoteKey>& key = entry->second;
    if (key && messages_.engine().is_current(peer, *key)) {
        return key->is_valid ? &*key : nullptr;
    }
    if (is_new || key) {
        key.reset();
        const auto reply = std::make_shared<engine::RemoteKey>();
        const OpHeader header = {.opcode = Opcode::get_key, .reply_tag = next_tag()};
        messages_.receive(target, header.reply_tag, plain_bytes(reply.get(), sizeof(engine::RemoteKey)),
                          [&key, reply, done = track_reply(target, nullptr)](Bytes size) {
                              key = *reply;
                              done(size);
                          });
        send_header(target, header);
    }
    return nullptr;
}

void Origin::start_bulk(Direction direction, Rank target, Bytes offset, const Buffer& buffer,
                        CompletionCounter* counter, std::uint64_t serial)
{
    const bool is_write = direction == Direction::write;
    runs_.assign(1, {offset, buffer.size});
    OpHeader header = {.opcode = is_write ? Opcode::put_bulk : Opcode::get_bulk, .size = buffer.size};
    header.reply_tag = next_tag();
    outstanding_[target].has_unordered = true;
    messages_.receive(target, header.reply_tag, is_write ? plain_bytes(&status_reply_, 1) : buffer,
                      track_reply(target, counter, serial));
    if (is_write) {
        messages_.send(target, header.reply_tag + 1, buffer,
                       [done = track_reply(target, counter, serial)](Bytes) { done(1); });
    }
    build_message(header, 0);
    messages_.send_copy(target, protocol::op_tag, message_);
}

// Writes the header and the strided runs into `message_`, and returns where the data goes.
std::byte* Origin::build_message(OpHeader& header, Bytes data_size)
{
    header.run_count = std::ssize(runs_);
    const auto runs = std::as_bytes(std::span(runs_));
    message_.resize(sizeof header + runs.size() + data_size);
    std::memcpy(message_.data(), &header, sizeof header);
    return std::ranges::copy(runs, message_.data() + sizeof header).out;
}

void Origin::send_message(Rank target)
{
    messages_.send_copy(target, protocol::op_tag, message_);
    throttle();
}

void Origin::throttle()
{
    messages_.engine().wait_until([&] { return messages_.pending_copies() + pending_ < max_outstanding; });
}

void Origin::send_header(Rank target, const OpHeader& header)
{
    messages_.send_copy(target, protocol::op_tag, std::as_bytes(std::span(&header, 1)));
}

void Origin::request_status(Rank target, Opcode opcode, LockKind kind,
                            comm::AsyncMessages::Callback on_status)
{
    const OpHeader header = {.opcode = opcode, .lock = kind, .reply_tag = next_tag()};
    messages_.receive(target, header.reply_tag, plain_bytes(&status_reply_, 1), std::move(on_status));
    send_header(target, header);
}

void Origin::notify_lock_changed(Rank target)
{
    send_header(target, {Opcode::lock_changed});
}

comm::AsyncMessages::Callback Origin::track_reply(Rank target, CompletionCounter* counter,
                                                  std::uint64_t serial)
{
    update_flush_waits(target, serial, 1);
    outstanding_[target].pending++;
    pending_++;
    if (counter != nullptr) {
        counter->pending++;
    }
    return [this, target, serial, retained = Ref<CompletionCounter>(counter)](Bytes reply_size) {
        update_flush_waits(target, serial, -1);
        const auto outstanding = outstanding_.find(target);
        if (--outstanding->second.pending == 0 && !outstanding->second.needs_flush) {
            outstanding_.erase(outstanding);
        }
        pending_--;
        if (retained) {
            retained->pending--;
        }
        if (reply_size == 0) {
            record_fault(retained.get(),
                         {Fault::Kind::range,
                          fmt::format("an access lay outside the memory that rank {} has attached", target)});
        }
    };
}

void Origin::update_flush_waits(Rank target, std::uint64_t serial, long change)
{
    for (FlushWait& waiting : flush_waits_) {
        const bool is_affected = waiting.target == target || waiting.target == all_targets;
        waiting.pending += is_affected && serial <= waiting.last_serial ? change : 0;
    }
}

int Origin::next_tag()
{
    last_tag_ = last_tag_ < INT32_MAX - 3 ? last_tag_ + 2 : protocol::first_reply_tag;
    return last_tag_;
}

int Origin::post_reply(Rank target, const Buffer& into, CompletionCounter* counter)
{
    messages_.receive(target, next_tag(), into, track_reply(target, counter));
    return last_tag_;
}

int Origin::post_reply_piece(Rank target, const Buffer& stream, Bytes first, Bytes size,
                             CompletionCounter* counter)
{
    if (stream.is_contiguous()) {
        return post_reply(target, stream.part(first, size), counter);
    }
    const auto packed = std::make_shared<std::vector<std::byte>>(size);
    messages_.receive(target, next_tag(), plain_bytes(packed->data(), size),
                      [stream, first, packed, retained = Ref(stream.layout),
                       done = track_reply(target, counter)](Bytes received) {
                          datatype::unpack(stream, first, packed->data(), received);
                          done(received);
                      });
    return last_tag_;
}

// A lock request is not counted as outstanding, so that another thread's flush does not wait for it.
bool Origin::lock(Rank target, LockKind kind)
{
    const auto is_granted = std::make_shared<std::optional<bool>>();
    request_status(target, Opcode::lock, kind, [is_granted](Bytes size) { *is_granted = size != 0; });
    messages_.engine().wait_until([&] { return is_granted->has_value(); });
    return **is_granted;
}

// The target handles operations in order, so the unlock follows them at once. Its reply is waited for only if
// it must stand for operations that have none of their own.
void Origin::start_unlock(Rank target, LockKind kind)
{
    auto outstanding = outstanding_.find(target);
    if (outstanding != outstanding_.end() && std::exchange(outstanding->second.has_unordered, false)) {
        complete(target, Completion::local);
        outstanding = outstanding_.find(target);
    }
    if (outstanding != outstanding_.end() && std::exchange(outstanding->second.needs_flush, false)) {
        request_status(target, Opcode::unlock, kind, track_reply(target, nullptr));
        return;
    }
    pending_unlocks_++;
    request_status(target, Opcode::unlock, kind, [this](Bytes) { pending_unlocks_--; });
}

void Origin::complete(Rank target, Completion completion)
{
    const auto flush_if_needed = [&](Rank rank, Outstanding& outstanding) {
        if (completion == Completion::remote && std::exchange(outstanding.needs_flush, false)) {
            request_status(rank, Opcode::flush, {}, track_reply(rank, nullptr));
        }
    };
    if (target == all_targets) {
        for (auto& [rank, outstanding] : outstanding_) {
            flush_if_needed(rank, outstanding);
        }
        wait_for_replies(target, pending_);
    } else if (const auto outstanding = outstanding_.find(target); outstanding != outstanding_.end()) {
        flush_if_needed(target, outstanding->second);
        wait_for_replies(target, outstanding->second.pending);
    }
}

void Origin::wait_for_replies(Rank target, long pending)
{
    const auto own = flush_waits_.insert(flush_waits_.end(), {target, last_serial_, pending});
    messages_.engine().wait_until([&] { return own->pending == 0; });
    flush_waits_.erase(own);
}

void Origin::record_fault(CompletionCounter* counter, Fault fault)
{
    (counter != nullptr ? counter->fault : fault_) = std::move(fault);
}

void Origin::check_errors()
{
    if (fault_) [[unlikely]] {
        throw Fault(*std::exchange(fault_, std::nullopt));
    }
}

} // namespace moor::rma
