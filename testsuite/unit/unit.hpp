// Check tests that register themselves and are named by a sentence.
#pragma once

#include <check.h>
#undef fail // an old Check macro, which would rename moor::fail and the streams' member

#include <exception>
#include <string>

namespace moor::unit {

// Such a build runs a simulation about 60 times slower, so the longest ones take only their first seeds.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool is_sanitized = true;
#else
constexpr bool is_sanitized = false;
#endif

bool register_test(const TTest& test) noexcept;

// The message of the exception that `action` throws. Fails the test if it throws none.
template <class Action>
std::string error_of(Action action)
{
    try {
        action();
    } catch (const std::exception& error) {
        return error.what();
    }
    ck_abort_msg("no exception was thrown");
    return {};
}

} // namespace moor::unit

#define TEST(name)                                                                                           \
    static void name(int);                                                                                   \
    static const TTest name##_test = {#name, name, __FILE__, __LINE__};                                      \
    [[maybe_unused]] static const bool name##_registered = moor::unit::register_test(name##_test);           \
    static void name(int)

// Like ck_assert, but silent while it holds: Check writes to a file for each assertion that passes.
#define EXPECT(...) ((__VA_ARGS__) ? (void)0 : ck_abort_msg("expected %s", #__VA_ARGS__))

#define EXPECT_CONTAINS(text, part)                                                                          \
    ck_assert_msg(std::string(text).find(part) != std::string::npos, "'%s' lacks '%s'",                      \
                  std::string(text).c_str(), std::string(part).c_str())
