// The table of diagnoses: what libfabric's errors, and verbs' completion statuses and events, mean to a user.
#pragma once

#include "util/codec.hpp"

namespace moor::plan {

// Something that is wrong, in the parts that a message is made of.
struct Finding {
    std::string seen;
    std::string cause = {};
    std::string advice = {};

    // `seen`, then a line for each of the others that is known.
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

// What is seen reads "completion status 12 (IBV_WC_RETRY_EXC_ERR): the other end stopped answering".
Finding describe_fault(FaultCode code);

// False for the events of a healthy fabric, such as a port that has come back.
bool is_harmful(FaultCode code);

// The most telling code in a failed completion of that provider stack, from its `err` and `prov_errno`.
FaultCode code_of_completion(std::string_view provider, int error, int provider_error);

} // namespace moor::plan
