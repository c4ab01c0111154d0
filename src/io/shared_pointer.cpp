#include "io/shared_pointer.hpp"

#include "coll/pending.hpp"
#include "engine/engine.hpp"
#include "engine/progress_thread.hpp"

namespace moor::io {
namespace {

constexpr int request_tag = 0; // an empty request stops the service
constexpr int reply_tag = 1;

} // namespace

using datatype::plain_bytes;

void SharedPointer::open(Count value)
{
    value_ = value;
    if (serves_other_ranks()) {
        engine::acquire_progress_thread(comm_.engine(), engine::ProgressMode::infrequent);
        post_receive();
    }
}

void SharedPointer::close()
{
    if (serves_other_ranks()) {
        messages_.send_copy(owner, request_tag, {});
    }
    comm_.engine().wait_until([&] { return messages_.pending() == 0; });
    if (std::exchange(is_prompt_, false)) {
        engine::release_progress_thread(engine::ProgressMode::prompt);
    }
    if (serves_other_ranks()) {
        engine::release_progress_thread(engine::ProgressMode::infrequent);
    }
}

// Most files never use the shared pointer, so the progress thread polls infrequently at first. Once it has
// had to serve an independent request, make it poll often.
void SharedPointer::poll_often_if_needed()
{
    if (request_.is_independent != 0 && engine::is_progress_thread() && !std::exchange(is_prompt_, true)) {
        engine::acquire_progress_thread(comm_.engine(), engine::ProgressMode::prompt);
    }
}

void SharedPointer::post_receive()
{
    messages_.receive(engine::any_source, request_tag, plain_bytes(&request_, sizeof request_),
                      [this](Bytes size) {
                          if (size != 0) {
                              const Count before = add(request_.distance);
                              messages_.send_copy(static_cast<Rank>(request_.source), reply_tag,
                                                  std::as_bytes(std::span(&before, 1)));
                              poll_often_if_needed();
                              post_receive();
                          }
                      });
}

Count SharedPointer::add(Count distance)
{
    return std::exchange(value_, value_ + std::min(distance, INT64_MAX - value_));
}

Count SharedPointer::advance(Count distance)
{
    return fetch_and_add({comm_.rank(), distance, distance != 0 ? 1 : 0});
}

Count SharedPointer::fetch_and_add(const Request& request)
{
    if (is_owner()) {
        comm_.engine().poll(); // otherwise a rank 0 that only does this would starve the others
        return add(request.distance);
    }
    const auto before = std::make_shared<std::pair<Count, bool>>();
    messages_.receive(owner, reply_tag, plain_bytes(&before->first, sizeof(Count)),
                      [before](Bytes) { before->second = true; });
    messages_.send_copy(owner, request_tag, std::as_bytes(std::span(&request, 1)));
    comm_.engine().wait_until([&] { return before->second; });
    return before->first;
}

// The last rank's scan finishes only after all ranks have entered, and so after their earlier advances.
Count SharedPointer::advance_ordered(Count distance)
{
    Count sum = 0;
    const coll::Reduction adding(datatype::Operation::sum, layout_of(datatype::Element::int64));
    coll::run(comm_, coll::scan, coll::Operands{&distance, &sum, 1}, adding, coll::Prefix::inclusive);
    const Rank last = comm_.size() - 1;
    Count start = comm_.rank() == last ? fetch_and_add({last, sum, 0}) : 0;
    coll::run(comm_, coll::broadcast, plain_bytes(&start, sizeof start), last);
    return start + std::min(sum - distance, INT64_MAX - start);
}

} // namespace moor::io
