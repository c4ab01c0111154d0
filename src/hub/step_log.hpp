// Writes a step's records to the system log. Each is written when its event happens, since the step may be
// killed next. A later event gets a line only if it says something new.
#pragma once

#include "history/record.hpp"
#include "hub/job_layout.hpp"
#include "os/system_log.hpp"

#include <functional>
#include <set>

namespace moor::hub {

class StepLog {
public:
    // Beyond this many lines, only a new kind of event is written.
    static constexpr int max_lines = 16;

    explicit StepLog(std::function<void(std::string_view)> write = os::log_to_syslog)
        : write_(std::move(write))
    {
    }

    void add(const slurm::StepIdentity& step, const JobLayout& layout, history::Event event);

    // A line from another hub. That may be of another release, so it is only made safe, and not parsed.
    void pass_on(std::string_view line) const;

    void redirect(std::function<void(std::string_view)> write) { write_ = std::move(write); }

private:
    bool is_news(const history::Event& event);

    std::function<void(std::string_view)> write_;
    std::string id_;
    std::set<history::EventKind> kinds_;
    std::set<std::pair<history::EventKind, history::Fault>> faults_; // without what was seen
    int lines_ = 0;
};

} // namespace moor::hub
