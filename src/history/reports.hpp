// The three forms of `moorctl history`. Each result ends with a newline.
#pragma once

#include "history/ledger.hpp"

namespace moor::history {

// Tables of at most `max_rows` rows each. `source` says where the records were read.
std::string history_text(const History& history, std::string_view source, std::size_t max_rows);

// One line. Its keys are a stored format.
std::string history_json(const History& history);

// Prometheus's text format, as node_exporter's textfile collector takes it.
std::string history_prometheus(const History& history);

} // namespace moor::history
