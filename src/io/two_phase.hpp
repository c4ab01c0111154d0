// Two-phase collective I/O, in rounds. In each round, every aggregator reads or writes one chunk of the file
// for all ranks. The data moves directly between the ranks' memory and the aggregator's collective buffer.
#pragma once

#include "datatype/strided_runs.hpp"
#include "io/file.hpp"

namespace moor::io {

class TwoPhase {
public:
    // The batch's file positions must ascend. For a read, they must all be inside the file.
    TwoPhase(File& file, coll::Exchange& exchange, const Access& access, const Batch& batch, Bytes chunk,
             DeferredError& error)
        : file_(file), exchange_(exchange), access_(access), batch_(batch), chunk_(chunk), error_(error)
    {
    }

    // Ends early at all ranks once any rank has an error.
    coll::Task run();

private:
    // The part of one rank's batch that falls in one aggregator's chunk.
    struct Request {
        Rank partner = 0;
        std::vector<datatype::StridedRun> runs;
        datatype::Buffer data;
    };

    bool is_write() const { return access_.direction() == Direction::write; }
    Bytes position_after(Bytes size) const;

    void split_requests(Bytes end);
    coll::Task exchange_requests();
    coll::Task exchange_data();
    datatype::Span served_range() const;
    void read_chunk(const datatype::Span& range, std::byte* buffer);
    void write_chunk(const datatype::Span& range, const std::byte* buffer);

    File& file_;
    coll::Exchange& exchange_;
    const Access& access_;
    const Batch batch_;
    const Bytes chunk_;
    DeferredError& error_;

    Bytes done_ = 0;       // bytes of the batch in earlier rounds
    Bytes round_size_ = 0; // bytes of the batch in this round
    std::vector<Request> own_;
    std::vector<Request> served_; // the requests that this rank serves as an aggregator
};

} // namespace moor::io
