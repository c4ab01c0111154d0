// A node's files in a temporary folder, and the parts of an hwloc topology.
#pragma once

#include "survey/sources.hpp"
#include "testsuite/unit/unit.hpp"
#include "util/codec.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <fstream>

namespace moor {

class StagedRoot {
public:
    StagedRoot() : root_((std::filesystem::temp_directory_path() / "moor-stage-XXXXXX").string())
    {
        EXPECT(mkdtemp(root_.data()) != nullptr);
    }

    ~StagedRoot()
    {
        std::error_code ignored;
        std::filesystem::remove_all(root_, ignored);
    }

    std::string write(const std::string& name, const std::string& text) const
    {
        const std::filesystem::path path = root_ + name;
        std::filesystem::create_directories(path.parent_path());
        std::ofstream(path) << text << '\n';
        return path;
    }

    // Returns the device's folder.
    std::string add_port(const std::string& device, int port, const std::string& driver,
                         const std::string& layer) const
    {
        std::string folder = "/sys/class/infiniband/" + device;
        const std::string files = fmt::format("{}/ports/{}/", folder, port);
        write(files + "link_layer", layer);
        write(files + "state", "4: ACTIVE");
        write(files + "phys_state", "5: LinkUp");
        write(files + "rate", "200 Gb/sec (4X HDR)");
        write(folder + "/node_type", "1: CA");
        write(folder + "/device/vendor", "0x15b3");
        if (port == 1) {
            std::filesystem::create_symlink("../../bus/pci/drivers/" + driver,
                                            root_ + folder + "/device/driver");
        }
        write("/sys/class/infiniband_verbs/uverbs-" + device + "/ibdev", device);
        write("/dev/infiniband/uverbs-" + device, "");
        write("/dev/infiniband/rdma_cm", "");
        return folder;
    }

    std::vector<plan::Interface> read(std::initializer_list<const char*> netdevs) const
    {
        std::vector<plan::Interface> interfaces;
        for (const char* name : netdevs) {
            interfaces.push_back({.name = name});
        }
        std::vector<plan::Interface> replayed = interfaces;
        survey::NodeFiles files(root_);
        survey::read_devices(interfaces, files);

        // What the survey has seen is enough to repeat it.
        survey::NodeFiles saved = survey::NodeFiles::from_lines(files.lines());
        survey::read_devices(replayed, saved);
        EXPECT(encode(replayed) == encode(interfaces));
        return interfaces;
    }

    const std::string& root() const { return root_; }

private:
    std::string root_;
};

inline std::string xml_object(const char* type, int index, unsigned cpus, unsigned memory,
                              const std::string& inside)
{
    return fmt::format(R"(<object type="{0}" os_index="{1}" cpuset="{2:#x}" complete_cpuset="{2:#x}" )"
                       R"(nodeset="{3:#x}" complete_nodeset="{3:#x}">{4}</object>)",
                       type, index, cpus, memory, inside);
}

} // namespace moor
