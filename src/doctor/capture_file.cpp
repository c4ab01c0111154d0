#include "doctor/capture_file.hpp"

#include "diagnose/explain.hpp"
#include "diagnose/read_json.hpp"
#include "os/descriptor.hpp"
#include "planner/network_choice.hpp"
#include "util/error.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

namespace moor::doctor {
namespace {

using diagnose::Json;
using diagnose::json_of;

// Fields may be added without raising the version.
constexpr int capture_version = 1;

constexpr std::size_t max_compact_length = 300;

// All that a replay reads.
struct ReplayInput {
    plan::Policy policy;
    std::vector<survey::NodeSnapshot> snapshots = {};
    std::uint16_t ranks_per_node = 1;

    void fields(auto& visit)
    {
        visit("ranks_per_node", ranks_per_node);
        visit("policy", policy);
        visit("snapshots", snapshots);
    }
};

plan::Job replay_job(const ReplayInput& input)
{
    if (input.snapshots.empty() || input.ranks_per_node == 0) {
        fail("it has no snapshot of a node, or no ranks");
    }
    plan::Job job = {
        .policy = input.policy,
        .placement = plan::Placement::blocks(std::vector<int>(input.snapshots.size(), input.ranks_per_node)),
        .nodes = {},
        .hypothetical = input.snapshots.size() == 1};
    job.policy.explain = plan::Explain::off; // the snapshots have no tasks to show
    for (const survey::NodeSnapshot& snapshot : input.snapshots) {
        job.nodes.push_back(survey::replay(snapshot, job.policy));
    }
    return job;
}

// People read and edit the file, so only short values stay on one line.
void append_indented(std::string& text, const Json& json, const std::string& indent)
{
    const std::string compact = diagnose::one_line(json);
    if (!json.is_structured() || compact.size() <= max_compact_length) {
        text += compact;
        return;
    }
    const std::string inner = indent + " ";
    const char* separator = json.is_object() ? "{\n" : "[\n";
    for (const auto& item : json.items()) {
        text += std::exchange(separator, ",\n") + inner;
        text += json.is_object() ? diagnose::one_line(item.key()) + ": " : "";
        append_indented(text, item.value(), inner);
    }
    text += "\n" + indent + (json.is_object() ? "}" : "]");
}

Json json_of_capture(const CaptureFile& file, const Report& report)
{
    const ReplayInput input = {file.policy, file.snapshots};
    const planner::NetworkChoice choice(replay_job(input));
    Json runs = Json::array();
    for (const TrafficRun& run : file.runs) {
        const Json network = Json::parse(run.network_report, nullptr, false);
        runs.emplace_back(json_of(run))["network_report"] = network.is_discarded() ? Json() : network;
    }
    Json json = {
        {"version", capture_version},
        {"moor", PACKAGE_VERSION},
        {"stage", file.stage},
        {"provider", choice.provider()},
        {"network", choice.current() != nullptr ? choice.network_of(*choice.current()).name : ""},
        {"doctor", report.nodes.empty() ? Json() : Json::parse(as_json(report))},
        {"runs", std::move(runs)},
        {"kinds", json_of(file.kinds)},
    };
    json.update(json_of(input));
    return json;
}

} // namespace

void write_capture(const std::string& path, const CaptureFile& file, const Report& report)
{
    std::string text;
    append_indented(text, json_of_capture(file, report), "");
    text += "\n";

    std::error_code ignored;
    const auto status = std::filesystem::status(path, ignored);
    if (exists(status) && !is_regular_file(status)) {
        fail("cannot save the capture as {}, which is not a plain file", path);
    }
    const std::string target = exists(status) ? std::filesystem::canonical(path).string() : path;
    const std::string draft = fmt::format("{}.{}.part", target, getpid());
    const os::Descriptor output(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    std::string_view rest = text;
    for (ssize_t size = 0;
         output && !rest.empty() && (size = write(output.get(), rest.data(), rest.size())) > 0;) {
        rest.remove_prefix(size);
    }
    // A provider may yet take the whole node down, so the data must reach the disk.
    if (!rest.empty() || fsync(output.get()) != 0 || rename(draft.c_str(), target.c_str()) != 0) {
        const int error = errno;
        if (output) {
            unlink(draft.c_str());
        }
        errno = error;
        fail_system("cannot save the capture as {}", path);
    }
}

plan::Job read_saved_job(std::string_view text)
{
    // A network report may be large, and is not parsed twice.
    const Json json = text.find("\"snapshots\"") != text.npos ? diagnose::parse_json(text) : Json();
    if (!json.is_object() || !json.contains("snapshots")) {
        return diagnose::read_report(text);
    }
    diagnose::check_json_version(json, capture_version);
    ReplayInput input = {plan::read_policy({})};
    diagnose::read_json(json, input, "capture");
    return replay_job(input);
}

} // namespace moor::doctor
