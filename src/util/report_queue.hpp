// A hook for a process that must not block on its standard error.
#pragma once

#include <string_view>

namespace moor {

// While a ReportQueue exists, `report` passes it any message whose write would block.
class ReportQueue {
public:
    virtual void enqueue_report(std::string_view text) = 0;

protected:
    ReportQueue();
    ~ReportQueue();
};

} // namespace moor
