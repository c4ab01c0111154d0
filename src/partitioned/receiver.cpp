#include "partitioned/receiver.hpp"

#include "comm/subcontext.hpp"

#include <algorithm>

namespace moor::partitioned {

// Owns itself, and outlives a Receiver that is destroyed early. It then consumes that receiver's setup, which
// the next Receiver must not match.
struct Receiver::SetupReceive : engine::Transfer {
    Setup setup;
    Receiver* owner = nullptr;
};

Receiver::~Receiver()
{
    if (setup_receive_ != nullptr) {
        setup_receive_->owner = nullptr;
    }
}

void Receiver::connect(const engine::Envelope& pattern)
{
    setup_receive_ = new SetupReceive;
    setup_receive_->owner = this;
    setup_receive_->is_internal = true;
    setup_receive_->on_done = [](engine::Request& done) {
        const std::unique_ptr<SetupReceive> receive(static_cast<SetupReceive*>(&done));
        if (receive->owner != nullptr) {
            receive->owner->on_setup(receive->setup);
        }
    };
    const engine::Context setups = comm::with_subcontext(pattern.context, comm::Subcontext::partitioned);
    engine_.start_receive(*setup_receive_, {setups, pattern.source, pattern.tag},
                          datatype::plain_bytes(&setup_receive_->setup, sizeof(Setup)));
}

void Receiver::start()
{
    remaining_ = 1; // not done, although the number of the sender's partitions may still be unknown
    if (setup_receive_ == nullptr) {
        post_receives();
    }
}

bool Receiver::has_arrived(int partition) const
{
    if (is_done() || setup_receive_ != nullptr) {
        return is_done();
    }
    const Bytes begin = std::min(partition * buffer_.partition_size(), received_size_);
    const Bytes end = std::min(begin + buffer_.partition_size(), received_size_);
    if (begin == end) { // an empty partition stands for its even share of the sender's partitions
        return have_arrived(partition * setup_.partitions / buffer_.partitions,
                            ((partition + 1) * setup_.partitions - 1) / buffer_.partitions);
    }
    return have_arrived(begin / setup_.partition_size, (end - 1) / setup_.partition_size);
}

void Receiver::on_setup(const Setup& setup)
{
    setup_receive_ = nullptr;
    setup_ = setup;
    received_size_ = std::min(sent_size(), buffer_.whole().size);
    receives_ = std::vector<PartitionReceive>(setup.partitions);
    for (PartitionReceive& each : receives_) {
        each.owner = this;
        each.is_internal = true;
        each.on_done = [](engine::Request& done) {
            auto& receive = static_cast<PartitionReceive&>(done);
            receive.owner->on_received(&receive - receive.owner->receives_.data());
        };
    }
    if (!buffer_.whole().is_contiguous() && setup.partition_size % buffer_.layout->size() != 0) {
        staging_ = std::make_unique_for_overwrite<std::byte[]>(received_size_);
    }
    if (!is_done()) {
        post_receives();
    }
}

void Receiver::post_receives()
{
    remaining_ = setup_.partitions;
    for (int index = 0; index < setup_.partitions; index++) {
        receives_[index].is_pending = true;
        engine_.start_receive(receives_[index], {setup_.context, 0, index}, destination_of(index));
    }
}

void Receiver::on_received(Count index)
{
    if (staging_ != nullptr) {
        const datatype::Buffer staged = destination_of(index);
        datatype::unpack(buffer_.whole(), offset_of(index), staged.address, staged.size);
    }
    receives_[index].is_pending = false;
    remaining_--;
}

bool Receiver::have_arrived(Count first, Count last) const
{
    return std::none_of(receives_.begin() + first, receives_.begin() + last + 1,
                        [](const PartitionReceive& receive) { return receive.is_pending; });
}

Bytes Receiver::offset_of(Count index) const
{
    return std::min(index * setup_.partition_size, received_size_);
}

datatype::Buffer Receiver::destination_of(Count index) const
{
    const Bytes offset = offset_of(index);
    const Bytes size = offset_of(index + 1) - offset;
    if (staging_ != nullptr) {
        return datatype::plain_bytes(staging_.get() + offset, size);
    }
    if (const datatype::Buffer whole = buffer_.whole(); whole.is_contiguous()) {
        return whole.part(offset, size);
    }
    return buffer_.items(offset / buffer_.layout->size(), size / buffer_.layout->size());
}

} // namespace moor::partitioned
