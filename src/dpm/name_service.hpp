// MPI_Publish_name, MPI_Lookup_name and MPI_Unpublish_name. The jobs of one job tree share names through
// their root hub. With MOOR_NAME_FOLDER the names are files instead, which separate jobs can share.
#pragma once

#include "runtime/runtime.hpp"

#include <string>
#include <string_view>

namespace moor::dpm {

// Each throws an Error if it fails.
void publish_name(runtime::Runtime& runtime, std::string_view service, std::string_view port_name);
std::string look_up_name(runtime::Runtime& runtime, std::string_view service);
void unpublish_name(runtime::Runtime& runtime, std::string_view service, std::string_view port_name);

} // namespace moor::dpm
