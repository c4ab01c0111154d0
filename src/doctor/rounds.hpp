// The rounds in which pairs of nodes measure their path, as the party's leader tells them to.
#pragma once

#include "doctor/group.hpp"
#include "doctor/run.hpp"
#include "plan/job.hpp"

namespace moor::doctor {

// Adds the trials and their complaints to the report. `own` has this node's record, and `all` every node's.
// `unopened` has, for each node, the providers that it could not open.
void lead_rounds(NodeGroup& party, const Options& orders, const plan::Job& own, const plan::Job& all,
                 const std::vector<std::vector<std::string>>& unopened, Report& report);

// For every other node. Returns when the leader has finished.
void follow_rounds(NodeGroup& party, const Options& orders, const plan::Job& own);

} // namespace moor::doctor
