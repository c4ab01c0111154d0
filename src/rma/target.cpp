#include "rma/target.hpp"

#include "engine/engine.hpp"

#include <mutex>

namespace moor::rma {

using datatype::plain_bytes;
using protocol::Order;
using protocol::Verb;

Target::Target(comm::AsyncMessages& mail, const RegionSet& exposure, std::span<std::byte> memory,
               Control& control)
    : mail_(mail),
      exposure_(exposure),
      memory_(memory),
      control_(control),
      inbox_(new std::byte[protocol::largest_order])
{
    reception_.is_internal = true;
    reception_.server = this;
    reception_.on_done = [](engine::Request& request) {
        Target& server = *static_cast<Reception&>(request).server;
        if (!server.is_closing_) {
            server.obey(request.status.source);
            server.listen();
        }
    };
    listen();
}

void Target::listen()
{
    mail_.engine().start_receive(reception_, mail_.envelope(engine::any_source, protocol::order_tag),
                                 plain_bytes(inbox_.get(), protocol::largest_order));
}

void Target::close()
{
    is_closing_ = true;
    mail_.channel().revoke_memory(this);
    mail_.engine().cancel(reception_);
    mail_.engine().wait(reception_);
}

void Target::obey(Rank origin)
{
    Order order;
    std::memcpy(&order, inbox_.get(), sizeof order);
    const std::span stripes(reinterpret_cast<const StridedRun*>(inbox_.get() + sizeof order), order.stripes);

    switch (order.verb) {
    case Verb::write_bulk:
    case Verb::read_bulk:
        access_bulk(origin, order, stripes.front());
        break;
    case Verb::lock:
        if (order.lock == LockKind::deferring && control_.lock.has_queue()) {
            answer(origin, order.answer_tag, false);
            break;
        }
        control_.lock.deputized++;
        claims_.push_back({control_.lock.claim(order.lock), origin, order.answer_tag});
        grant_locks();
        break;
    case Verb::unlock:
        control_.lock.release(order.lock);
        grant_locks();
        [[fallthrough]];
    case Verb::flush:
        std::atomic_thread_fence(std::memory_order_seq_cst);
        answer(origin, order.answer_tag, trespassers_.erase(origin) == 0);
        break;
    case Verb::nudge:
        grant_locks();
        break;
    case Verb::pass: {
        const channel::RemoteKey pass = mail_.channel().export_memory(mail_.peer(origin), this, memory_);
        mail_.send_copy(origin, order.answer_tag, std::as_bytes(std::span(&pass, 1)));
        break;
    }
    default:
        access(origin, order, stripes, inbox_.get() + sizeof order + stripes.size_bytes());
    }
}

void Target::access(Rank origin, const Order& order, std::span<const StridedRun> stripes,
                    const std::byte* data)
{
    const bool is_answered = order.verb != Verb::write && order.verb != Verb::update;
    if (!exposure_.holds(stripes)) {
        is_answered ? answer(origin, order.answer_tag, false) : void(trespassers_.insert(origin));
        return;
    }
    if (order.verb == Verb::write) {
        datatype::scatter_stripes(stripes, exposure_.base(), data);
        return;
    }

    values_.resize(2 * order.size);
    std::byte* const old_values = values_.data();
    std::byte* const new_values = old_values + order.size;
    {
        const std::lock_guard guard(control_.latch);
        datatype::gather_stripes(stripes, exposure_.base(), old_values);
        if (order.verb == Verb::compare_and_swap) {
            if (std::memcmp(old_values, data + order.size, order.size) == 0) {
                datatype::scatter_stripes(stripes, exposure_.base(), data);
            }
        } else if (order.update.has_operand()) {
            std::memcpy(new_values, old_values, order.size);
            apply(order.update, plain_bytes(data, order.size), plain_bytes(new_values, order.size));
            datatype::scatter_stripes(stripes, exposure_.base(), new_values);
        }
    }
    if (is_answered) {
        mail_.send_copy(origin, order.answer_tag, std::span(old_values, order.size));
    }
}

// Data for a place outside the window is received into nothing.
void Target::access_bulk(Rank origin, const Order& order, const StridedRun& run)
{
    const bool is_inside = exposure_.holds(run.offset, run.size);
    const Buffer memory =
        plain_bytes(datatype::displace(exposure_.base(), run.offset), is_inside ? run.size : 0);
    const int tag = order.answer_tag;
    if (order.verb == Verb::read_bulk) {
        mail_.send(origin, tag, memory);
    } else {
        mail_.receive(origin, tag + 1, memory,
                      [this, origin, tag, is_inside](Bytes) { answer(origin, tag, is_inside); });
    }
}

void Target::answer(Rank origin, int tag, bool is_good)
{
    const std::byte yes = {};
    mail_.send_copy(origin, tag, std::span(&yes, is_good ? 1 : 0));
}

// Tickets are in the order of the list, so one pass serves all that can be served.
void Target::grant_locks()
{
    std::erase_if(claims_, [this](const Deputized& waiting) {
        if (!control_.lock.try_take(waiting.claim)) {
            return false;
        }
        control_.lock.deputized--;
        answer(waiting.origin, waiting.answer_tag, true);
        return true;
    });
}

} // namespace moor::rma
