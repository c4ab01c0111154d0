#include "util/settings.hpp"
#include "testsuite/unit/unit.hpp"

#include <cstdlib>

using namespace moor;

TEST(a_flag_is_read_in_any_case_and_with_stray_space)
{
    setenv("MOOR_SHM", " OFF\r", 1);
    EXPECT(!settings::flag(settings::shm));
    setenv("MOOR_SHM", "Yes", 1);
    EXPECT(settings::flag(settings::shm));
}

TEST(an_empty_variable_gives_the_default)
{
    setenv("MOOR_UNEXPECTED_LIMIT", "", 1);
    EXPECT(settings::integer(settings::unexpected_limit) == 24);
}

TEST(an_unreadable_value_is_refused_with_the_name_of_its_setting)
{
    setenv("MOOR_SHM", "maybe", 1);
    EXPECT_CONTAINS(unit::error_of([] { settings::flag(settings::shm); }), "MOOR_SHM=maybe");
    for (const char* value : {"12x", "-1", "99999999999999999999"}) {
        setenv("MOOR_UNEXPECTED_LIMIT", value, 1);
        EXPECT_CONTAINS(unit::error_of([] { settings::integer(settings::unexpected_limit); }), value);
    }
}

TEST(a_value_that_was_set_beats_the_environment)
{
    setenv("MOOR_IFACE", "eno2", 1);
    settings::set(settings::iface, "ib0");
    EXPECT(settings::text(settings::iface) == "ib0");
}
