// The times that --since and --until take.
#include "history/times.hpp"

#include "testsuite/unit/history/records.hpp"

#include <cstdlib>

using namespace moor::history;

TEST(an_age_counts_back_from_now_and_stops_at_the_epoch)
{
    EXPECT(parse_time("90m", noon) == noon - 5400 && parse_time(" 2w ", noon) == noon - 1'209'600);
    EXPECT(parse_time("9000000000000000000d", noon) == 0U);
}

TEST(a_date_is_in_the_local_time_zone)
{
    setenv("TZ", "CET-1", 1);
    EXPECT(parse_time("1970-01-02", noon) == 23U * 3600 && parse_time("1970-01-01T02:00:05", noon) == 3605U);
    EXPECT(format_time(parse_time("2027-01-31 14:30", noon).value()) == "2027-01-31 14:30");
}

TEST(anything_else_is_no_time)
{
    for (const char* text :
         {"", "7", "d", "-1d", "1.5h", "7y", "2027-02-30", "27-01-31", "2027-01-31 14", "2027-01-31x"}) {
        ck_assert_msg(!parse_time(text, noon), "%s", text);
    }
}
