// The measurement rounds. In each, the group's leader pairs up the nodes, and each pair measures its path.
#pragma once

#include "doctor/group.hpp"
#include "doctor/run.hpp"
#include "plan/job.hpp"

namespace moor::doctor {

// Runs the rounds on the leader, and adds the trials and their problems to the report. `own` has this node's
// record, and `all` has every node's. `unopened` has, for each node, the providers that it could not open.
void lead_rounds(NodeGroup& group, const Options& options, const plan::Job& own, const plan::Job& all,
                 const std::vector<std::vector<std::string>>& unopened, Report& report);

// Runs the rounds on any other member. Returns when the leader has finished.
void follow_rounds(NodeGroup& group, const Options& options, const plan::Job& own);

} // namespace moor::doctor
