// Runs the enrolled tests, each in a process of its own. CK_RUN_CASE=NAME runs one.
#include "testsuite/unit/unit.hpp"

namespace {

constexpr double timeout_seconds = 120;

Suite* suite()
{
    static Suite* const only = suite_create("moor");
    return only;
}

} // namespace

bool moor::unit::register_test(const TTest& test) noexcept
{
    TCase* test_case = tcase_create(test.name);
    tcase_set_timeout(test_case, timeout_seconds);
    tcase_add_test(test_case, &test);
    suite_add_tcase(suite(), test_case);
    return true;
}

int main()
{
    SRunner* runner = srunner_create(suite());
    srunner_set_tap(runner, "-");
    srunner_run_all(runner, CK_SILENT);
    const int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed == 0 ? 0 : 1;
}
