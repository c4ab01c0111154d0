// A bitmap of the bytes that an aggregator has received, so that it writes only those.
#pragma once

#include "datatype/strided_runs.hpp"

namespace moor::io {

class Coverage {
public:
    Coverage(Bytes start, Bytes end) : start_(start), size_(end - start), words_(size_ / 64 + 1) {}

    // The runs must lie inside the range.
    void add(const datatype::StridedRun& strided);

    // Calls action(position, size) for each maximal run of added bytes.
    template <class Action>
    void for_each_run(Action action) const
    {
        for (Bytes first = find(true, 0); first < size_;) {
            const Bytes end = find(false, first);
            action(start_ + first, end - first);
            first = find(true, end);
        }
    }

private:
    Bytes find(bool bit, Bytes from) const;

    Bytes start_;
    Bytes size_;
    std::vector<std::uint64_t> words_; // one bit per byte, plus at least one that stays clear
};

} // namespace moor::io
