// The file of `moorctl doctor --capture`, which is JSON, and its replay.
#pragma once

#include "doctor/fabric_dump.hpp"
#include "doctor/traffic_job.hpp"
#include "plan/job.hpp"
#include "survey/snapshot.hpp"

namespace moor::doctor {

// Nodes that have the same NICs, providers, versions and limits.
struct NodeKind {
    std::string nodes;
    std::string kernel;
    std::vector<std::string> variables;
    FabricDump fabric;

    void fields(auto& visit)
    {
        visit("nodes", nodes);
        visit("kernel", kernel);
        visit("variables", variables);
        visit("fi_getinfo", fabric);
    }
};

struct CaptureFile {
    std::string stage; // what doctor was about to do, or "finished"
    std::vector<TrafficRun> runs;
    std::vector<NodeKind> kinds;
    plan::Policy policy;
    std::vector<survey::NodeSnapshot> snapshots;
};

// Replaces the file in one step, so that it is always whole. `report` may have no nodes yet.
void write_capture(const std::string& path, const CaptureFile& file, const Report& report);

// Reads a network report or a capture. A capture's nodes are surveyed again, from their snapshots.
plan::Job read_saved_job(std::string_view text);

} // namespace moor::doctor
