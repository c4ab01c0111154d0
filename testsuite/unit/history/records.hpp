// Records for the tests of the history.
#pragma once

#include "history/record_line.hpp"
#include "testsuite/unit/unit.hpp"

namespace moor::history {

constexpr std::uint64_t noon = 1'800'000'000;

inline Fault unplugged(const std::string& node)
{
    return {Part::cable, node, "ib0", "has no carrier"};
}

// Step 0 of that job has changed rails, that many seconds after `noon`.
inline Record record_of(int job, std::vector<Fault> faults)
{
    return {"hub" + std::to_string(job),
            noon + job,
            1000,
            {std::to_string(job), "0", "ann", "ocean"},
            "n[1-8]",
            8,
            {EventKind::changed_rails, "ib0 on n2 has no carrier", std::move(faults), "net", "eno2"}};
}

} // namespace moor::history
