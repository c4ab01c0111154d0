// Published names as files in a shared folder (MOOR_NAME_FOLDER), for jobs that have no hub in common.
#pragma once

#include <string>
#include <string_view>

namespace moor::dpm {

// Each service has one file, which holds its port name. Every call throws an Error if it fails.
class NameFolder {
public:
    explicit NameFolder(std::string path) : path_(std::move(path)) {}

    // Replaces an existing entry, which a killed job may have left.
    void publish(std::string_view service, std::string_view port_name) const;

    std::string look_up(std::string_view service) const;

    // Fails if the service is published with another port name.
    void unpublish(std::string_view service, std::string_view port_name) const;

private:
    std::string file_for(std::string_view service) const;

    std::string path_;
};

} // namespace moor::dpm
