#include "rma/handover.hpp"

#include "rma/protocol.hpp"

#include <algorithm>
#include <memory>

namespace moor::rma {

void Handover::listen(const std::function<void()>& on_stop)
{
    for (const Rank neighbour : neighbours()) {
        messages_.receive(neighbour, protocol::stop_tag, {}, [on_stop](Bytes) { on_stop(); });
    }
}

void Handover::announce_stop()
{
    for (const Rank neighbour : neighbours()) {
        messages_.send_copy(neighbour, protocol::stop_tag, {});
    }
}

void Handover::start(Holdings own, Done done)
{
    sum_ = std::move(own);
    done_ = std::move(done);
    awaited_children_ = children().size();
    if (awaited_children_ == 0) {
        send_up();
    }
    for (const Rank child : children()) {
        receive(child, [this](const Holdings& part) {
            std::ranges::transform(sum_, part, sum_.begin(), std::plus());
            if (--awaited_children_ == 0) {
                send_up();
            }
        });
    }
}

std::vector<Rank> Handover::children() const
{
    std::vector<Rank> ranks;
    for (Rank child = 2 * comm_.rank() + 1; child < std::min(2 * comm_.rank() + 3, comm_.size()); child++) {
        ranks.push_back(child);
    }
    return ranks;
}

std::vector<Rank> Handover::neighbours() const
{
    std::vector<Rank> ranks = children();
    if (comm_.rank() != 0) {
        ranks.push_back(parent());
    }
    return ranks;
}

void Handover::receive(Rank from, std::function<void(const Holdings&)> action)
{
    const auto part = std::make_shared<Holdings>(comm_.size());
    messages_.receive(from, protocol::handover_tag,
                      datatype::plain_bytes(part->data(), std::ssize(std::as_bytes(std::span(*part)))),
                      [part, action = std::move(action)](Bytes) { action(*part); });
}

// Trailing zeros are left out, so the message is empty when a window is freed.
void Handover::send(Rank to)
{
    const auto last = std::find_if(sum_.rbegin(), sum_.rend(), [](std::int32_t held) { return held != 0; });
    messages_.send_copy(to, protocol::handover_tag, std::as_bytes(std::span(sum_.begin(), last.base())));
}

void Handover::send_up()
{
    if (comm_.rank() == 0) {
        send_down();
        return;
    }
    send(parent());
    receive(parent(), [this](const Holdings& total) {
        sum_ = total;
        send_down();
    });
}

void Handover::send_down()
{
    for (const Rank child : children()) {
        send(child);
    }
    done_(sum_[comm_.rank()]);
    sum_ = Holdings();
}

} // namespace moor::rma
