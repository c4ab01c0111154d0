#include "cmd/moorctl_settings.hpp"

#include "cmd/moorctl_options.hpp"
#include "diagnose/json.hpp"
#include "util/settings.hpp"
#include "util/unicode.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace moor::cmd {
namespace {

constexpr const char* settings_help = R"(Usage: moorctl settings [OPTION]...
Lists the MOOR_ environment variables, with their meanings and the values that they have here.

  --json      print JSON
  -h, --help  show this and exit
)";

constexpr option settings_options[] = {
    {"json", no_argument, nullptr, 'j'},
    {"help", no_argument, nullptr, 'h'},
    {},
};

using Settings = std::vector<const settings::Setting*>;

void print_settings(const Settings& all)
{
    for (const settings::Setting* setting : all) {
        const std::string value = settings::text(*setting);
        const bool is_default = value == setting->default_value;
        fmt::print("{}={}{}\n    {}\n", setting->name, printable(value),
                   is_default ? "" : fmt::format("  (the default is '{}')", setting->default_value),
                   setting->help);
    }
}

void print_settings_as_json(const Settings& all)
{
    diagnose::Json list = diagnose::Json::array();
    for (const settings::Setting* setting : all) {
        list.push_back({{"name", setting->name},
                        {"value", settings::text(*setting)},
                        {"default", setting->default_value},
                        {"help", setting->help}});
    }
    const diagnose::Json report = {{"version", 1}, {"settings", list}};
    fmt::print("{}\n", report.dump(2, ' ', true, diagnose::Json::error_handler_t::replace));
}

} // namespace

int run_settings(int argc, char** argv)
{
    bool wants_json = false;
    bool wants_help = false;
    read_options(argc, argv, settings_options,
                 [&](int code) { (code == 'j' ? wants_json : wants_help) = true; });

    Settings all(settings::all().begin(), settings::all().end());
    std::ranges::sort(all, {}, [](const auto* setting) { return std::string_view(setting->name); });
    if (wants_help) {
        fmt::print("{}", settings_help);
    } else if (wants_json) {
        print_settings_as_json(all);
    } else {
        print_settings(all);
    }
    return 0;
}

} // namespace moor::cmd
