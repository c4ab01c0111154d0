// Runs each fuzz target on a valid input and on damaged copies of it.
#include "testsuite/fuzz/samples.hpp"
#include "testsuite/fuzz/targets.hpp"
#include "testsuite/unit/unit.hpp"

#include <random>

namespace moor::fuzz {

TEST(every_target_accepts_its_sample)
{
    for (const Target& target : targets()) {
        ck_assert_msg(feed(target, sample_for(target.name)), "%s", target.name);
    }
}

// Any exception other than an Error fails the test.
TEST(a_damaged_sample_is_read_or_refused)
{
    std::minstd_rand random(1); // NOLINT(cert-msc32-c, cert-msc51-cpp): the same damage in every run
    int refusals = 0;
    for (const Target& target : targets()) {
        const std::string sample = sample_for(target.name);
        for (int trial = 0; trial < 100; trial++) {
            std::string input =
                sample.substr(0, trial % 4 == 0 ? 1 + random() % sample.size() : sample.size());
            input[random() % input.size()] = static_cast<char>(random());
            refusals += feed(target, input) ? 0 : 1;
        }
    }
    EXPECT(refusals > 100);
}

} // namespace moor::fuzz
