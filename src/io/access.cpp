#include "io/access.hpp"

#include "datatype/construct.hpp"
#include "io/fault.hpp"

#include <algorithm>

namespace moor::io {

Access::Access(Direction direction, View view, const datatype::Buffer& memory,
               std::unique_ptr<Conversion> conversion)
    : direction_(direction),
      view_(std::move(view)),
      memory_(memory),
      memory_layout_(memory.layout),
      conversion_(std::move(conversion)),
      stored_size_(memory.size)
{
    if (conversion_) {
        stored_size_ =
            datatype::checked_product(memory.size / conversion_->native_unit, conversion_->stored_unit);
    }
    if (stored_size_ % view_.etype_size() != 0) {
        throw_fault(Fault::Kind::general,
                    "the data has {} bytes in the file, which is not a whole number of etypes of {}",
                    stored_size_, view_.etype_size());
    }
}

// The end of the view is also beyond the end of the file, so a read just stops there.
void Access::set_offset(Count offset)
{
    if (offset < 0) {
        throw_fault(Fault::Kind::argument, "offset is {}, which is negative", offset);
    }
    first_ = std::min(offset, view_.capacity() / view_.etype_size()) * view_.etype_size();
    const Bytes room = view_.capacity() - first_;
    if (stored_size_ > room && direction_ == Direction::write) {
        throw_fault(Fault::Kind::argument, "the view has no room for {} bytes at offset {}", stored_size_,
                    offset);
    }
    if (stored_size_ > room) {
        stored_size_ = conversion_ ? room - room % conversion_->stored_unit : room;
        memory_.size = stored_size_;
    }
}

Batch Access::begin_batch(Bytes limit)
{
    Batch batch = {first_ + begun_, {}};
    if (has_more() && !conversion_) {
        batch.data = memory_;
    } else if (has_more()) {
        const Bytes unit = conversion_->stored_unit;
        const Count units = std::clamp<Count>(limit / unit, 1, (stored_size_ - begun_) / unit);
        if (!converted_) { // the first batch is the longest
            converted_ = std::make_unique_for_overwrite<std::byte[]>(units * unit);
        }
        if (direction_ == Direction::write) {
            conversion_->convert(begun_ / unit, units, converted_.get());
        }
        batch.data = datatype::plain_bytes(converted_.get(), units * unit);
    }
    begun_ += batch.data.size;
    return batch;
}

void Access::end_batch(Bytes moved)
{
    if (conversion_ && direction_ == Direction::read && moved >= conversion_->stored_unit) {
        const Bytes unit = conversion_->stored_unit;
        conversion_->convert(ended_ / unit, moved / unit, converted_.get());
    }
    ended_ += moved;
    if (ended_ < begun_) { // a read has reached the end of the file
        stored_size_ = begun_ = ended_;
    }
}

Bytes Access::moved() const
{
    return conversion_ ? ended_ / conversion_->stored_unit * conversion_->native_unit : ended_;
}

} // namespace moor::io
