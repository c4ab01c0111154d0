// `moorctl doctor --capture`: runs the traffic job, and keeps one file up to date with all that a bug report
// needs. The file is saved before each stage, so it is there even if doctor itself is killed.
#pragma once

#include "doctor/capture_file.hpp"
#include "doctor/group.hpp"
#include "doctor/run.hpp"
#include "planner/network_choice.hpp"

namespace moor::doctor {

class Capture {
public:
    // Examines this node. Call it before the group is made, which changes the environment and may fail.
    Capture(const Options& options, const planner::NetworkChoice& dry_run, survey::NodeSnapshot own);

    // Every member of the group must call this. `report` matters only on the leader.
    void run(NodeGroup& group, const NodeReport& own, Report& report);

    // For the leader. Throws an Error if the file cannot be written.
    void save(std::string stage, const Report& report);

private:
    NodeKind describe_kind() const;
    void gather_kinds(NodeGroup& group, const NodeReport& own, const Report& report);

    std::string path_;
    plan::PolicySources sources_; // with the environment that doctor was started in
    Duration patience_;
    bool shows_progress_;
    std::string hardware_; // equal on nodes of one kind
    survey::NodeSnapshot own_;
    std::optional<NodeKind> own_kind_;
    CaptureFile file_;
};

} // namespace moor::doctor
