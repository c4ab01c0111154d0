// Published names: their arguments and error classes. The name service is in src/dpm.
#include "dpm/name_service.hpp"
#include "mpi/call/arguments.hpp"
#include "mpi/generated/dynamic.hpp"

namespace moor::mpi {
namespace {

void check_port_name_length(std::string_view port_name)
{
    if (port_name.size() >= MPI_MAX_PORT_NAME) {
        reject(MPI_ERR_PORT, "port_name has {} characters, but the limit is {}", port_name.size(),
               MPI_MAX_PORT_NAME - 1);
    }
}

template <class Action>
auto with_service_errors(int error_class, std::string_view service_name, Action action)
{
    try {
        return action();
    } catch (const Error& error) {
        reject(error_class, "service_name is \"{}\": {}", service_name.substr(0, 200), error.what());
    }
}

} // namespace

void call::publish_name(std::string_view service_name, Info*, std::string_view port_name)
{
    check_port_name_length(port_name);
    with_service_errors(MPI_ERR_SERVICE, service_name,
                        [&] { dpm::publish_name(current_runtime(), service_name, port_name); });
}

void call::lookup_name(std::string_view service_name, Info*, char* port_name)
{
    const std::string found = with_service_errors(
        MPI_ERR_NAME, service_name, [&] { return dpm::look_up_name(current_runtime(), service_name); });
    copy_text(found, port_name, MPI_MAX_PORT_NAME);
}

void call::unpublish_name(std::string_view service_name, Info*, std::string_view port_name)
{
    check_port_name_length(port_name);
    with_service_errors(MPI_ERR_SERVICE, service_name,
                        [&] { dpm::unpublish_name(current_runtime(), service_name, port_name); });
}

} // namespace moor::mpi
