#include "io/shared_pointer.hpp"

#include "coll/pending.hpp"
#include "engine/engine.hpp"
#include "engine/progress_thread.hpp"

namespace moor::io {
namespace {

constexpr int question_tag = 0; // an empty one ends the listening
constexpr int answer_tag = 1;

} // namespace

using datatype::plain_bytes;

void SharedPointer::open(Count value)
{
    value_ = value;
    if (is_kept_for_others()) {
        engine::acquire_progress_thread(team_.engine(), engine::ProgressMode::infrequent);
        listen();
    }
}

void SharedPointer::close()
{
    if (is_kept_for_others()) {
        mail_.send_copy(keeper, question_tag, {});
    }
    team_.engine().wait_until([&] { return mail_.under_way() == 0; });
    if (std::exchange(is_prompt_, false)) {
        engine::release_progress_thread(engine::ProgressMode::prompt);
    }
    if (is_kept_for_others()) {
        engine::release_progress_thread(engine::ProgressMode::infrequent);
    }
}

// Most files never use the pointer. One question that has had to wait for the thread shows that this one
// does.
void SharedPointer::hasten_answers()
{
    if (question_.is_independent != 0 && engine::is_progress_thread() && !std::exchange(is_prompt_, true)) {
        engine::acquire_progress_thread(team_.engine(), engine::ProgressMode::prompt);
    }
}

void SharedPointer::listen()
{
    mail_.receive(engine::any_source, question_tag, plain_bytes(&question_, sizeof question_),
                  [this](Bytes size) {
                      if (size != 0) {
                          const Count before = add(question_.distance);
                          mail_.send_copy(static_cast<Rank>(question_.asker), answer_tag,
                                          std::as_bytes(std::span(&before, 1)));
                          hasten_answers();
                          listen();
                      }
                  });
}

Count SharedPointer::add(Count distance)
{
    return std::exchange(value_, value_ + std::min(distance, INT64_MAX - value_));
}

Count SharedPointer::advance(Count distance)
{
    return ask({team_.rank(), distance, distance != 0 ? 1 : 0});
}

Count SharedPointer::ask(const Question& question)
{
    if (is_kept_here()) {
        team_.engine().poll(); // or a rank 0 that does nothing else would keep the others out
        return add(question.distance);
    }
    const auto before = std::make_shared<std::pair<Count, bool>>();
    mail_.receive(keeper, answer_tag, plain_bytes(&before->first, sizeof(Count)),
                  [before](Bytes) { before->second = true; });
    mail_.send_copy(keeper, question_tag, std::as_bytes(std::span(&question, 1)));
    team_.engine().wait_until([&] { return before->second; });
    return before->first;
}

// The last rank has the sum only once all have come, and so have finished their own advances.
Count SharedPointer::advance_ordered(Count distance)
{
    Count sum = 0;
    const coll::Reduction adding(datatype::Operation::sum, layout_of(datatype::Element::int64));
    coll::run(team_, coll::scan, coll::Operands{&distance, &sum, 1}, adding, coll::Prefix::inclusive);
    const Rank last = team_.size() - 1;
    Count start = team_.rank() == last ? ask({last, sum, 0}) : 0;
    coll::run(team_, coll::broadcast, plain_bytes(&start, sizeof start), last);
    return start + std::min(sum - distance, INT64_MAX - start);
}

} // namespace moor::io
