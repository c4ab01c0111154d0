#include "doctor/fabric_dump.hpp"

#include "link/ofi/hints.hpp"
#include "link/ofi/library.hpp"
#include "os/process.hpp"
#include "os/shared_library.hpp"
#include "plan/policy.hpp"
#include "plan/providers.hpp"
#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <set>
#include <sstream>

namespace moor::doctor {
namespace {

// An entry is printed as one line: a mark, and then its structs, with tabs between them.
constexpr std::string_view hinted_mark = "moor-entry-for-moor\t";
constexpr std::string_view unhinted_mark = "moor-entry-without-hints\t";

// fi_tostr prints a field on each line, and indents the title of a struct by four spaces.
std::string join_fields(const std::string& text)
{
    std::string joined;
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
        const bool is_title = line.find_first_not_of(' ') == 4 && line.ends_with(':');
        joined += joined.empty() ? "" : is_title ? "\t" : joined.ends_with(':') ? " " : "; ";
        joined += trim(line);
    }
    return joined;
}

// Entries with the same key differ in little but their addresses. Providers that go through the kernel have
// hundreds, which do not depend on the hardware.
std::string key_of(const fi_info& info)
{
    const auto text = [](const char* name) { return name != nullptr ? name : ""; };
    std::string provider = text(info.fabric_attr->prov_name);
    const plan::Provider row = plan::provider_of(provider);
    if (!row.protocol.empty() || row.fit_elsewhere == plan::Fit::unusable) {
        return provider;
    }
    return fmt::format("{} {} {} {} {} {}", provider, text(info.fabric_attr->name),
                       text(info.domain_attr->name), static_cast<int>(info.ep_attr->type), info.addr_format,
                       info.caps);
}

void print_entries(std::string_view mark, const fi_info* list)
{
    decltype(fi_tostr)* to_string = nullptr;
    os::SharedLibrary("libfabric.so.1", "").find(to_string, "fi_tostr");
    std::set<std::string> keys;
    for (const fi_info* info = list; info != nullptr; info = info->next) {
        if (keys.insert(key_of(*info)).second) {
            fmt::print("\n{}{}\n", mark, join_fields(to_string(info, FI_TYPE_INFO)));
            std::fflush(stdout);
        }
    }
}

} // namespace

FabricDump dump_fabric(os::Environment environment, Duration patience)
{
    for (const char* filter : plan::libfabric_filters) {
        os::unset_variable(environment, filter);
    }
    FabricDump dump;
    const auto start = [&](int output) {
        return os::start_child({{own_program(), "fabric-dump"}, environment, {-1, output, output}});
    };
    dump.output = watch_child(start, patience, [&](std::string_view line) {
        const bool is_hinted = line.starts_with(hinted_mark);
        if (!is_hinted && !line.starts_with(unhinted_mark)) {
            return false;
        }
        (is_hinted ? dump.for_moor : dump.without_hints).push_back(split(line.substr(line.find('\t')), "\t"));
        return true;
    });
    return dump;
}

void print_fabric_dump()
{
    const link::ofi::Library& library = link::ofi::library();
    print_entries(hinted_mark, link::ofi::query_providers().get());

    // The headers' version, since a later one could change the layout of an entry.
    const std::uint32_t version =
        std::min<std::uint32_t>(library.version(), FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION));
    fi_info* all = nullptr;
    library.getinfo(version, nullptr, nullptr, 0, nullptr, &all);
    print_entries(unhinted_mark, link::ofi::Info(all).get());
}

} // namespace moor::doctor
