#include "hub/step_log.hpp"

#include "history/record_line.hpp"
#include "os/random.hpp"
#include "util/hostlist.hpp"
#include "util/unicode.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <ctime>

namespace moor::hub {

void StepLog::add(const slurm::StepIdentity& step, const JobLayout& layout, history::Event event)
{
    if (!is_news(event)) {
        return;
    }
    if (lines_++ == 0) {
        id_ = fmt::format("{:016x}", os::random_number());
    }
    write_(history::format_record({id_, static_cast<std::uint64_t>(std::time(nullptr)), getuid(), step,
                                   fold_names(layout.node_names),
                                   static_cast<std::uint32_t>(layout.node_count()), std::move(event)}));
}

void StepLog::pass_on(std::string_view line) const
{
    constexpr std::size_t max_size = 8192;
    write_(printable(line.substr(0, max_size)));
}

bool StepLog::is_news(const history::Event& event)
{
    bool has_new_fault = false;
    for (history::Fault fault : event.faults) {
        fault.seen.clear();
        has_new_fault = faults_.emplace(event.kind, std::move(fault)).second || has_new_fault;
    }
    return kinds_.insert(event.kind).second || (has_new_fault && lines_ < max_lines);
}

} // namespace moor::hub
