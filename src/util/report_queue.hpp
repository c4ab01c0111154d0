// For a process that must not wait for the reader of its standard error.
#pragma once

#include <string_view>

namespace moor {

// While one exists, `report` gives it the messages that would have to wait.
class ReportQueue {
public:
    virtual void enqueue_report(std::string_view text) = 0;

protected:
    ReportQueue();
    ~ReportQueue();
};

} // namespace moor
