#include "util/safe_setenv.hpp"

#include "testsuite/unit/unit.hpp"

#include <unistd.h>

#include <cstdlib>
#include <string>
#include <vector>

using namespace moor;

namespace {

std::vector<std::string> entries_of(char** list)
{
    std::vector<std::string> entries;
    while (*list != nullptr) {
        entries.emplace_back(*list++);
    }
    return entries;
}

std::string value_of(const char* name)
{
    const char* value = std::getenv(name);
    return value != nullptr ? value : "unset";
}

} // namespace

TEST(a_list_of_variables_that_another_thread_may_be_reading_is_left_as_it_is)
{
    setenv("TEST_OLD", "1", 1);
    setenv("TEST_OLDER", "2", 1);
    char** const list = environ;
    const std::vector<std::string> before = entries_of(list);
    unset_own_variable("TEST_OLD");
    set_own_variable("TEST_NEW", "a=b");
    set_own_variable("TEST_NEW", "c=d");
    EXPECT(entries_of(list) == before && entries_of(environ).size() == before.size());
    EXPECT(value_of("TEST_OLD") == "unset" && value_of("TEST_OLDER") == "2" && value_of("TEST_NEW") == "c=d");
}

TEST(a_private_default_is_unset_and_what_the_user_has_set_before_or_since_is_not)
{
    setenv("TEST_BEFORE", "8", 1);
    for (const char* name : {"TEST_BEFORE", "TEST_PROPOSED", "TEST_SINCE"}) {
        set_private_default(name, "32");
    }
    setenv("TEST_SINCE", "64", 1);
    EXPECT(value_of("TEST_PROPOSED") == "32" && is_private_default("TEST_PROPOSED=32"));
    unset_private_defaults();
    EXPECT(value_of("TEST_BEFORE") == "8" && value_of("TEST_PROPOSED") == "unset");
    EXPECT(value_of("TEST_SINCE") == "64");
}
