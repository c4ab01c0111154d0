#include "diagnose/read_json.hpp"

#include "util/error.hpp"

namespace moor::diagnose {
namespace {

// A capture is twelve levels deep. Copying a far deeper document would overflow the stack.
constexpr int max_json_depth = 64;

} // namespace

void require_json(bool holds, const std::string& where, const char* expected)
{
    if (!holds) {
        fail("{} is not {}", where, expected);
    }
}

Json parse_json(std::string_view text)
{
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
        fail("it is UTF-16, and JSON must be UTF-8");
    }
    try {
        return Json::parse(text, [](int depth, Json::parse_event_t, const Json&) {
            if (depth > max_json_depth) {
                fail("it is nested more than {} levels deep", max_json_depth);
            }
            return true;
        });
    } catch (const Json::exception& error) {
        const std::string_view reason = error.what();
        fail("it is not JSON: {}", reason.substr(reason.find("] ") + 2, 200));
    }
}

void check_json_version(const Json& document, int latest)
{
    int version = 0;
    read_json(document.value("version", Json()), version, "version");
    if (version > latest) {
        fail("it has version {}, and this release reads up to version {}", version, latest);
    }
}

} // namespace moor::diagnose
