// A collective access in rounds. In each, every aggregator reads or writes one chunk of the file for all
// ranks, whose data moves straight between their memory and its window on that chunk.
#pragma once

#include "datatype/strided_runs.hpp"
#include "io/file.hpp"

namespace moor::io {

class TwoPhase {
public:
    // The batch's bytes ascend, and all of a read's are in the file.
    TwoPhase(File& file, coll::Exchange& exchange, const Access& access, const Batch& batch, Bytes chunk,
             DeferredError& trouble)
        : file_(file), exchange_(exchange), access_(access), batch_(batch), chunk_(chunk), trouble_(trouble)
    {
    }

    // Ends early, at all ranks, once any has trouble.
    coll::Task run();

private:
    // What one rank has in one aggregator's chunk.
    struct Parcel {
        Rank partner = 0;
        std::vector<datatype::StridedRun> stripes;
        datatype::Buffer data;
    };

    bool is_write() const { return access_.direction() == Direction::write; }
    Bytes position_after(Bytes size) const;

    void cut_parcels(Bytes end);
    coll::Task announce_parcels();
    coll::Task move_parcels();
    datatype::Span held_range() const;
    void read_window(const datatype::Span& range, std::byte* window);
    void write_window(const datatype::Span& range, const std::byte* window);

    File& file_;
    coll::Exchange& exchange_;
    const Access& access_;
    const Batch batch_;
    const Bytes chunk_;
    DeferredError& trouble_;

    Bytes done_ = 0;       // of the batch, before this round
    Bytes round_size_ = 0; // and in it
    std::vector<Parcel> own_;
    std::vector<Parcel> held_; // as an aggregator
};

} // namespace moor::io
