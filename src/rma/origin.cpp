#include "rma/origin.hpp"

#include "rma/fault.hpp"

namespace moor::rma {
namespace {

// Bounds the memory that an epoch of any length takes.
constexpr long most_letters = 256;

} // namespace

using datatype::plain_bytes;
using protocol::Order;
using protocol::Verb;

Origin::Origin(comm::AsyncMessages& mail) : mail_(mail) {}

void Origin::write(const Place& place, const Buffer& from, CompletionCounter* tally)
{
    if (!move_run(Direction::write, place, from, tally)) {
        send_in_pieces({Verb::write}, place, &from, nullptr, tally);
    }
}

void Origin::read(const Place& place, const Buffer& into, CompletionCounter* tally)
{
    if (!move_run(Direction::read, place, into, tally)) {
        send_in_pieces({Verb::read}, place, nullptr, &into, tally);
    }
}

void Origin::update(const Place& place, const AccumulateOp& update, const Buffer& operand,
                    const Buffer* old_values, CompletionCounter* tally)
{
    Order order = {.verb = old_values != nullptr ? Verb::read_and_update : Verb::update, .update = update};
    const Bytes updated = update.has_operand() ? operand.size : 0;
    send_in_pieces(order, {place.rank, place.origin, place.layout, updated}, &operand, old_values, tally);

    // What the operand does not reach is only fetched.
    order.update.operation = datatype::Operation::no_op;
    send_in_pieces(order, place, nullptr, old_values, tally, updated);
}

void Origin::compare_and_swap(const Place& place, const void* value, const void* expected, void* old_value)
{
    stripes_.assign(1, {place.origin, place.size});
    Order order = {.verb = Verb::compare_and_swap, .size = place.size};
    order.answer_tag = expect(place.rank, plain_bytes(old_value, place.size), nullptr);
    std::byte* data = draft(order, 2 * place.size);
    std::memcpy(data, value, place.size);
    std::memcpy(data + place.size, expected, place.size);
    send_draft(place.rank);
}

// A piece shrinks until its stripes fit, and then the next may be twice as long.
void Origin::send_in_pieces(Order order, const Place& place, const Buffer* from, const Buffer* into,
                            CompletionCounter* tally, Bytes first)
{
    const Bytes grain = order.update.grain();
    Bytes most = protocol::most_data;
    for (Bytes done = first; done < place.size;) {
        order.size = std::min(most / grain * grain, place.size - done);
        cut_stripes(stripes_, place.layout, place.origin, done, order.size);
        if (std::ssize(stripes_) > protocol::most_stripes) {
            most = order.size / 2;
            continue;
        }
        if (std::ssize(stripes_) < protocol::most_stripes / 2) {
            most = std::min(2 * most, protocol::most_data);
        }

        if (into != nullptr) {
            order.answer_tag = expect_piece(place.rank, *into, done, order.size, tally);
        } else {
            accounts_[place.rank].is_unconfirmed = true;
        }
        std::byte* data = draft(order, from != nullptr ? order.size : 0);
        if (from != nullptr) {
            datatype::pack(*from, done, data, order.size);
        }
        done += order.size;
        send_draft(place.rank);
    }
}

// For data that is one run of bytes at its target. Tells whether it has taken the access on.
bool Origin::move_run(Direction direction, const Place& place, const Buffer& buffer, CompletionCounter* tally)
{
    if (place.size == 0 || place.size != buffer.size ||
        !place.layout.buffer(nullptr, (place.size - 1) / place.layout.size() + 1).is_contiguous()) {
        return false;
    }
    const Bytes offset = place.origin + place.layout.true_lower_bound();
    if (!access_by_provider(direction, place.rank, offset, buffer, tally)) {
        if (place.size <= protocol::most_data) {
            return false;
        }
        order_bulk(direction, place.rank, offset, buffer, tally, ++last_serial_);
    }
    wait_for_room();
    return true;
}

// One that a change of rails breaks off is made again as messages. Nobody may have relied on it yet, and the
// target has closed its old links by the time that it reads them.
bool Origin::access_by_provider(Direction direction, Rank target, Bytes offset, const Buffer& buffer,
                                CompletionCounter* tally)
{
    const channel::RemoteKey* pass = buffer.is_contiguous() ? pass_for(target) : nullptr;
    if (pass == nullptr) {
        return false;
    }
    const link::RmaOp access = {
        direction, std::span(buffer.address, buffer.size), {pass->start.key, pass->start.address + offset}};
    const std::uint64_t serial = ++last_serial_;
    const comm::AsyncMessages::Then done = await(target, tally, serial);
    const bool has_begun = mail_.try_access(target, access, [=, this, memory = access.memory](Bytes moved) {
        if (moved == 0) {
            order_bulk(direction, target, offset, plain_bytes(memory.data(), std::ssize(memory)), tally,
                       serial);
        }
        done(1);
    });
    if (!has_begun) {
        done(1);
    }
    return has_begun;
}

// A pass is asked for by the first access that could use it, which does not wait for the answer.
const channel::RemoteKey* Origin::pass_for(Rank target)
{
    const channel::Peer& peer = mail_.peer(target);
    if (!mail_.channel().can_rma(peer)) {
        return nullptr;
    }
    const auto [entry, is_new] = passes_.try_emplace(target);
    std::optional<channel::RemoteKey>& pass = entry->second;
    if (pass && pass->generation == peer.conversation.epoch) {
        return pass->is_valid ? &*pass : nullptr;
    }
    if (is_new || pass) {
        pass.reset();
        const auto answer = std::make_shared<channel::RemoteKey>();
        const Order order = {.verb = Verb::pass, .answer_tag = next_tag()};
        mail_.receive(target, order.answer_tag, plain_bytes(answer.get(), sizeof(channel::RemoteKey)),
                      [&pass, answer, done = await(target, nullptr)](Bytes size) {
                          pass = *answer;
                          done(size);
                      });
        send_order(target, order);
    }
    return nullptr;
}

void Origin::order_bulk(Direction direction, Rank target, Bytes offset, const Buffer& buffer,
                        CompletionCounter* tally, std::uint64_t serial)
{
    const bool is_write = direction == Direction::write;
    stripes_.assign(1, {offset, buffer.size});
    Order order = {.verb = is_write ? Verb::write_bulk : Verb::read_bulk, .size = buffer.size};
    order.answer_tag = next_tag();
    mail_.receive(target, order.answer_tag, is_write ? plain_bytes(&verdict_, 1) : buffer,
                  await(target, tally, serial));
    if (is_write) {
        mail_.send(target, order.answer_tag + 1, buffer,
                   [done = await(target, tally, serial)](Bytes) { done(1); });
    }
    draft(order, 0);
    mail_.send_copy(target, protocol::order_tag, draft_);
}

// Gives the room for the data.
std::byte* Origin::draft(Order& order, Bytes data_size)
{
    order.stripes = std::ssize(stripes_);
    const auto stripes = std::as_bytes(std::span(stripes_));
    draft_.resize(sizeof order + stripes.size() + data_size);
    std::memcpy(draft_.data(), &order, sizeof order);
    return std::ranges::copy(stripes, draft_.data() + sizeof order).out;
}

void Origin::send_draft(Rank target)
{
    mail_.send_copy(target, protocol::order_tag, draft_);
    wait_for_room();
}

void Origin::wait_for_room()
{
    mail_.engine().wait_until([&] { return mail_.copies() + awaited_ < most_letters; });
}

void Origin::send_order(Rank target, const Order& order)
{
    mail_.send_copy(target, protocol::order_tag, std::as_bytes(std::span(&order, 1)));
}

void Origin::ask(Rank target, Verb verb, LockKind kind)
{
    send_order(
        target,
        {.verb = verb, .lock = kind, .answer_tag = expect(target, plain_bytes(&verdict_, 1), nullptr)});
}

void Origin::nudge(Rank target)
{
    send_order(target, {Verb::nudge});
}

// Counts something as under way until the result is called.
comm::AsyncMessages::Then Origin::await(Rank target, CompletionCounter* tally, std::uint64_t serial)
{
    count_in_drains(target, serial, 1);
    accounts_[target].awaited++;
    awaited_++;
    if (tally != nullptr) {
        tally->pending++;
    }
    return [this, target, serial, kept = Ref<CompletionCounter>(tally)](Bytes answer_size) {
        count_in_drains(target, serial, -1);
        const auto account = accounts_.find(target);
        if (--account->second.awaited == 0 && !account->second.is_unconfirmed) {
            accounts_.erase(account);
        }
        awaited_--;
        if (kept) {
            kept->pending--;
            kept->has_failed |= answer_size == 0;
        } else if (answer_size == 0) {
            trespassed_ = target;
        }
    };
}

void Origin::count_in_drains(Rank target, std::uint64_t serial, long change)
{
    for (Drain& waiting : drains_) {
        const bool concerns = waiting.target == target || waiting.target == every_target;
        waiting.awaited += concerns && serial <= waiting.last_serial ? change : 0;
    }
}

int Origin::next_tag()
{
    last_tag_ = last_tag_ < INT32_MAX - 3 ? last_tag_ + 2 : protocol::first_answer_tag;
    return last_tag_;
}

int Origin::expect(Rank target, const Buffer& into, CompletionCounter* tally)
{
    mail_.receive(target, next_tag(), into, await(target, tally));
    return last_tag_;
}

int Origin::expect_piece(Rank target, const Buffer& stream, Bytes first, Bytes size, CompletionCounter* tally)
{
    if (stream.is_contiguous()) {
        return expect(target, plain_bytes(stream.address + first, size), tally);
    }
    const auto packed = std::make_shared<std::vector<std::byte>>(size);
    mail_.receive(
        target, next_tag(), plain_bytes(packed->data(), size),
        [stream, first, packed, kept = Ref(stream.layout), done = await(target, tally)](Bytes received) {
            datatype::unpack(stream, first, packed->data(), received);
            done(received);
        });
    return last_tag_;
}

// It is not counted among the accesses, so that another thread's flush does not wait for it.
bool Origin::lock(Rank target, LockKind kind)
{
    const auto is_granted = std::make_shared<std::optional<bool>>();
    const Order order = {.verb = Verb::lock, .lock = kind, .answer_tag = next_tag()};
    mail_.receive(target, order.answer_tag, plain_bytes(&verdict_, 1),
                  [is_granted](Bytes size) { *is_granted = size != 0; });
    send_order(target, order);
    mail_.engine().wait_until([&] { return is_granted->has_value(); });
    return **is_granted;
}

// The target obeys orders in turn, but bulk data moves apart from them.
void Origin::unlock(Rank target, LockKind kind)
{
    complete(target, Completion::local);
    accounts_[target].is_unconfirmed = false;
    ask(target, Verb::unlock, kind);
    complete(target, Completion::local);
}

void Origin::complete(Rank target, Completion completion)
{
    const auto confirm = [&](Rank rank, Account& account) {
        if (completion == Completion::remote && std::exchange(account.is_unconfirmed, false)) {
            ask(rank, Verb::flush);
        }
    };
    if (target == every_target) {
        for (auto& [rank, account] : accounts_) {
            confirm(rank, account);
        }
        drain(target, awaited_);
    } else if (const auto account = accounts_.find(target); account != accounts_.end()) {
        confirm(target, account->second);
        drain(target, account->second.awaited);
    }
}

void Origin::drain(Rank target, long awaited)
{
    const auto own = drains_.insert(drains_.end(), {target, last_serial_, awaited});
    mail_.engine().wait_until([&] { return own->awaited == 0; });
    drains_.erase(own);
}

void Origin::check()
{
    if (const auto target = std::exchange(trespassed_, std::nullopt)) {
        refuse(Fault::Kind::range, "an access lay outside the memory that rank {} has attached", *target);
    }
}

} // namespace moor::rma
