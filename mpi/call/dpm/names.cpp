// Published names. A job and all that it spawns share them through their hub. Other jobs need a folder.
#include "mpi/call/dpm/spawn_client.hpp"
#include "mpi/generated/dynamic.hpp"
#include "util/settings.hpp"

#include <fcntl.h>

#include <cstdio>

namespace moor::mpi {
namespace {

using rpc::spawn::NameRequest;

std::string file_for(const std::string& folder, std::string_view service)
{
    std::string path = folder + "/";
    for (const unsigned char letter : service) {
        const bool is_plain = letter < 128 && (std::isalnum(letter) != 0 || letter == '-' || letter == '_');
        path += is_plain ? std::string(1, letter) : fmt::format("%{:02x}", letter);
    }
    return path + ".port";
}

// Only the user can read it, since a port name is a secret. It replaces what a killed job has left.
void write_name(const std::string& path, const std::string& port)
{
    const std::string draft = fmt::format("{}.{:x}", path, rpc::random_number());
    const os::Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    const std::string line = port + "\n";
    if (!file || write(file.get(), line.data(), line.size()) != std::ssize(line) || fsync(file.get()) != 0 ||
        rename(draft.c_str(), path.c_str()) != 0) {
        const int error = errno;
        unlink(draft.c_str());
        errno = error;
        fail_system("cannot write {}", path);
    }
}

std::string read_name(const std::string& path)
{
    char text[2 * MPI_MAX_PORT_NAME] = {};
    const os::Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    if (!file || read(file.get(), text, sizeof text - 1) < 0) {
        fail_system("cannot read {}", path);
    }
    return std::string(trim(text));
}

std::string use_folder(const std::string& folder, const NameRequest& name)
{
    const std::string path = file_for(folder, name.service);
    if (name.action == NameRequest::Action::publish) {
        write_name(path, name.port);
        return name.port;
    }
    std::string port = read_name(path);
    if (name.action == NameRequest::Action::unpublish && port != trim(name.port)) {
        fail("it is published with another port name");
    }
    if (name.action == NameRequest::Action::unpublish && unlink(path.c_str()) != 0) {
        fail_system("cannot remove {}", path);
    }
    return port;
}

std::string use_names(NameRequest::Action action, std::string_view service, std::string_view port)
{
    if (port.size() >= MPI_MAX_PORT_NAME) {
        reject(MPI_ERR_PORT, "port_name has {} characters, but the limit is {}", port.size(),
               MPI_MAX_PORT_NAME - 1);
    }
    const NameRequest name = {action, std::string(service), std::string(port)};
    const std::string folder = settings::text(settings::name_folder);
    try {
        return folder.empty() ? SpawnClient().ask<NameRequest>(name).port : use_folder(folder, name);
    } catch (const Error& error) {
        const bool is_look_up = action == NameRequest::Action::look_up;
        reject(is_look_up ? MPI_ERR_NAME : MPI_ERR_SERVICE, "service_name is \"{}\": {}{}",
               service.substr(0, 200), error.what(),
               is_look_up && folder.empty()
                   ? "\n  try: if a separate job publishes it, give both the same MOOR_NAME_FOLDER"
                   : "");
    }
}

} // namespace

void call::publish_name(std::string_view service_name, Info*, std::string_view port_name)
{
    use_names(NameRequest::Action::publish, service_name, port_name);
}

void call::lookup_name(std::string_view service_name, Info*, char* port_name)
{
    copy_text(use_names(NameRequest::Action::look_up, service_name, {}), port_name, MPI_MAX_PORT_NAME);
}

void call::unpublish_name(std::string_view service_name, Info*, std::string_view port_name)
{
    use_names(NameRequest::Action::unpublish, service_name, port_name);
}

} // namespace moor::mpi
