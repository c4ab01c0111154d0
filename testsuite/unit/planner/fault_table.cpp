// The fault table and the error counters. The codes are written as numbers, because other MPIs print them so.
#include "plan/fault_table.hpp"
#include "plan/error_counters.hpp"
#include "testsuite/unit/unit.hpp"

using namespace moor::plan;

TEST(the_codes_that_users_search_for_are_put_in_words)
{
    const std::string retries = describe_fault({FaultSource::completion, 12}).text();
    EXPECT_CONTAINS(retries, "completion status 12 (IBV_WC_RETRY_EXC_ERR): the other end stopped answering");
    EXPECT_CONTAINS(retries, "\n  likely cause: a bad cable");
    EXPECT_CONTAINS(describe_fault({FaultSource::completion, 9}).seen, "IBV_WC_REM_INV_REQ_ERR");
    EXPECT_CONTAINS(describe_fault({FaultSource::event, 3}).seen, "IBV_EVENT_QP_ACCESS_ERR");
    EXPECT_CONTAINS(describe_fault({FaultSource::fabric, 12}).advice, "LimitMEMLOCK");
    EXPECT_CONTAINS(describe_fault({FaultSource::fabric, 61}).cause, "no IP address");
}

TEST(every_harmful_code_comes_with_its_number_and_advice)
{
    for (const FaultSource source : {FaultSource::fabric, FaultSource::completion, FaultSource::event}) {
        for (int number = -1; number < 300; number++) {
            const Finding finding = describe_fault({source, number});
            EXPECT_CONTAINS(finding.seen, " " + std::to_string(number));
            EXPECT(!is_harmful({source, number}) || !finding.advice.empty());
        }
    }
    EXPECT(is_harmful({FaultSource::event, 10}));
    EXPECT(!is_harmful({FaultSource::event, 9}));
}

TEST(only_the_verbs_provider_passes_on_a_completion_status)
{
    EXPECT(code_of_completion("verbs;ofi_rxm", EIO, 12) == FaultCode{FaultSource::completion, 12});
    EXPECT(code_of_completion("verbs;ofi_rxm", ECANCELED, 5) == FaultCode{FaultSource::completion, 5});
    EXPECT(code_of_completion("verbs;ofi_rxm", ENOMEM, -12) == FaultCode{FaultSource::fabric, ENOMEM});
    EXPECT(code_of_completion("tcp;ofi_rxm", EIO, 12) == FaultCode{FaultSource::fabric, EIO});
}

TEST(counters_that_stayed_or_were_reset_have_not_risen)
{
    const std::vector<ErrorCounter> before = {
        {"link_downed", 1}, {"symbol_error", 5}, {"rx_errors", 9}, {"a", 2}};
    const std::vector<ErrorCounter> after = {
        {"link_downed", 2}, {"symbol_error", 17}, {"rx_errors", 0}, {"a", 2}};
    EXPECT(describe_counters(counters_that_rose(before, after)) == "link_downed +1, symbol_error +12");
}
