#include "rma/courier.hpp"

#include "engine/engine.hpp"
#include "rma/fault.hpp"

namespace moor::rma {
namespace {

// Bounds the memory that an epoch of any length takes.
constexpr long most_letters = 256;

} // namespace

using datatype::plain_bytes;
using protocol::Order;
using protocol::Verb;

void Courier::write(const Place& place, const Buffer& from, Tally* tally)
{
    if (!send_in_bulk(Verb::write_bulk, place, from, tally)) {
        send_in_pieces({Verb::write}, place, &from, nullptr, tally);
    }
}

void Courier::read(const Place& place, const Buffer& into, Tally* tally)
{
    if (!send_in_bulk(Verb::read_bulk, place, into, tally)) {
        send_in_pieces({Verb::read}, place, nullptr, &into, tally);
    }
}

void Courier::update(const Place& place, const Update& update, const Buffer& operand,
                     const Buffer* old_values, Tally* tally)
{
    const Order order = {.verb = old_values != nullptr ? Verb::read_and_update : Verb::update,
                         .update = update};
    send_in_pieces(order, place, update.has_operand() ? &operand : nullptr, old_values, tally);
}

void Courier::compare_and_swap(const Place& place, const void* value, const void* expected, void* old_value)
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
void Courier::send_in_pieces(Order order, const Place& place, const Buffer* from, const Buffer* into,
                             Tally* tally)
{
    const Bytes grain = order.update.grain();
    Bytes most = protocol::most_data;
    for (Bytes done = 0; done < place.size;) {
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

bool Courier::send_in_bulk(Verb verb, const Place& place, const Buffer& buffer, Tally* tally)
{
    if (place.size <= protocol::most_data || place.size != buffer.size) {
        return false;
    }
    const Buffer run = place.layout.buffer(nullptr, (place.size - 1) / place.layout.size() + 1);
    if (!run.is_contiguous()) {
        return false;
    }
    stripes_.assign(1, {place.origin + place.layout.true_lower_bound(), place.size});
    Order order = {.verb = verb, .size = place.size};
    order.answer_tag =
        expect(place.rank, verb == Verb::read_bulk ? buffer : plain_bytes(&verdict_, 1), tally);
    if (verb == Verb::write_bulk) {
        mail_.send(place.rank, order.answer_tag + 1, buffer,
                   [done = await(place.rank, tally)](Bytes) { done(1); });
    }
    draft(order, 0);
    send_draft(place.rank);
    return true;
}

// Gives the room for the data.
std::byte* Courier::draft(Order& order, Bytes data_size)
{
    order.stripes = std::ssize(stripes_);
    const auto stripes = std::as_bytes(std::span(stripes_));
    draft_.resize(sizeof order + stripes.size() + data_size);
    std::memcpy(draft_.data(), &order, sizeof order);
    return std::ranges::copy(stripes, draft_.data() + sizeof order).out;
}

void Courier::send_draft(Rank target)
{
    mail_.send_copy(target, protocol::order_tag, draft_);
    mail_.engine().wait_until([&] { return mail_.copies() + awaited_ < most_letters; });
}

void Courier::send_order(Rank target, const Order& order)
{
    mail_.send_copy(target, protocol::order_tag, std::as_bytes(std::span(&order, 1)));
}

void Courier::ask(Rank target, Verb verb, LockKind kind)
{
    send_order(
        target,
        {.verb = verb, .lock = kind, .answer_tag = expect(target, plain_bytes(&verdict_, 1), nullptr)});
}

void Courier::nudge(Rank target)
{
    send_order(target, {Verb::nudge});
}

// Counts something as under way until the result is called.
Mail::Then Courier::await(Rank target, Tally* tally)
{
    accounts_[target].awaited++;
    awaited_++;
    if (tally != nullptr) {
        tally->awaited++;
    }
    return [this, target, kept = Ref<Tally>(tally)](Bytes answer_size) {
        const auto account = accounts_.find(target);
        if (--account->second.awaited == 0 && !account->second.is_unconfirmed) {
            accounts_.erase(account);
        }
        awaited_--;
        if (kept) {
            kept->awaited--;
            kept->has_failed |= answer_size == 0;
        } else if (answer_size == 0) {
            trespassed_ = target;
        }
    };
}

int Courier::next_tag()
{
    last_tag_ = last_tag_ < INT32_MAX - 3 ? last_tag_ + 2 : protocol::first_answer_tag;
    return last_tag_;
}

int Courier::expect(Rank target, const Buffer& into, Tally* tally)
{
    mail_.receive(target, next_tag(), into, await(target, tally));
    return last_tag_;
}

int Courier::expect_piece(Rank target, const Buffer& stream, Bytes first, Bytes size, Tally* tally)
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
void Courier::lock(Rank target, LockKind kind)
{
    const auto is_granted = std::make_shared<bool>(false);
    const Order order = {.verb = Verb::lock, .lock = kind, .answer_tag = next_tag()};
    mail_.receive(target, order.answer_tag, plain_bytes(&verdict_, 1),
                  [is_granted](Bytes) { *is_granted = true; });
    send_order(target, order);
    mail_.engine().wait_until([&] { return *is_granted; });
}

// The target obeys orders in turn, but bulk data moves apart from them.
void Courier::unlock(Rank target, LockKind kind)
{
    complete(target, Completion::local);
    accounts_[target].is_unconfirmed = false;
    ask(target, Verb::unlock, kind);
    complete(target, Completion::local);
}

void Courier::complete(Rank target, Completion completion)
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
        mail_.engine().wait_until([&] { return awaited_ == 0; });
    } else if (const auto account = accounts_.find(target); account != accounts_.end()) {
        confirm(target, account->second);
        mail_.engine().wait_until([&] {
            const auto left = accounts_.find(target);
            return left == accounts_.end() || left->second.awaited == 0;
        });
    }
}

void Courier::check()
{
    if (const auto target = std::exchange(trespassed_, std::nullopt)) {
        refuse(Fault::Kind::range, "an access lay outside the memory that rank {} has attached", *target);
    }
}

} // namespace moor::rma
