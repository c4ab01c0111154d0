// The table that explains libfabric's errors, and verbs' completion statuses and events, to a user.
#pragma once

#include "util/codec.hpp"

namespace moor::plan {

// A fault as it is told to the user: what was observed, the likely cause, and what to try.
struct Finding {
    std::string seen;
    std::string cause = {};
    std::string advice = {};

    // `seen`, followed by a line for `cause` and a line for `advice` if they are not empty.
    std::string text() const;

    void fields(auto& visit)
    {
        visit("seen", seen);
        visit("cause", cause);
        visit("advice", advice);
    }
};

enum class FaultSource : std::uint8_t {
    fabric,     // a positive FI_E code
    completion, // an ibv_wc_status
    event,      // an ibv_event_type
};

constexpr auto names_of(FaultSource)
{
    return std::array{"libfabric error", "completion status", "asynchronous event"};
}

struct FaultCode {
    FaultSource source = FaultSource::fabric;
    int number = 0;

    friend bool operator==(const FaultCode&, const FaultCode&) = default;

    void fields(auto& visit) { visit.all(source, number); }
};

// The result's `seen` is such as "completion status 12 (IBV_WC_RETRY_EXC_ERR): the other end stopped
// answering".
Finding describe_fault(FaultCode code);

// False for the events of a healthy fabric, such as a port that has come back.
bool is_harmful(FaultCode code);

// Picks the more specific code of a failed completion. `error` and `provider_error` are the `err` and
// `prov_errno` of its fi_cq_err_entry.
FaultCode code_of_completion(std::string_view provider, int error, int provider_error);

} // namespace moor::plan
