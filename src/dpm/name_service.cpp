#include "dpm/name_service.hpp"

#include "dpm/name_folder.hpp"
#include "dpm/spawn_client.hpp"
#include "util/settings.hpp"

#include <optional>

namespace moor::dpm {
namespace {

using rpc::spawn::NameRequest;

std::optional<NameFolder> configured_folder()
{
    std::string path = settings::text(settings::name_folder);
    return path.empty() ? std::nullopt : std::optional(NameFolder(std::move(path)));
}

std::string call_root_hub(runtime::Runtime& runtime, NameRequest::Action action, std::string_view service,
                          std::string_view port_name)
{
    const NameRequest request = {action, std::string(service), std::string(port_name)};
    return SpawnClient(runtime).call<NameRequest>(request).port;
}

} // namespace

void publish_name(runtime::Runtime& runtime, std::string_view service, std::string_view port_name)
{
    if (const auto folder = configured_folder()) {
        folder->publish(service, port_name);
    } else {
        call_root_hub(runtime, NameRequest::Action::publish, service, port_name);
    }
}

std::string look_up_name(runtime::Runtime& runtime, std::string_view service)
{
    if (const auto folder = configured_folder()) {
        return folder->look_up(service);
    }
    try {
        return call_root_hub(runtime, NameRequest::Action::look_up, service, {});
    } catch (const Error& error) {
        fail("{}\n  try: if a separate job publishes it, give both the same MOOR_NAME_FOLDER", error.what());
    }
}

void unpublish_name(runtime::Runtime& runtime, std::string_view service, std::string_view port_name)
{
    if (const auto folder = configured_folder()) {
        folder->unpublish(service, port_name);
    } else {
        call_root_hub(runtime, NameRequest::Action::unpublish, service, port_name);
    }
}

} // namespace moor::dpm
