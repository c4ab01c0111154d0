// Reads what concerns Moor from this node's slurm.conf and plugstack.conf. It does not ask slurmctld, which
// may be down.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace moor::survey {

struct SlurmSetup {
    std::string configuration; // the path of slurm.conf; empty on a node with no Slurm
    std::string plugstack;     // the path of plugstack.conf
    std::string mpi_default;
    std::string mpi_plugin; // the path of mpi_moor.so, if it is in PluginDir

    // The path of spank_moor.so in PluginDir, or else its name as plugstack.conf has it. None if
    // plugstack.conf does not load it.
    std::optional<std::string> spank_plugin;
    std::vector<std::string> plugin_arguments;
    bool is_configless = false; // the files are slurmd's copies of the controller's
};

// Follows include lines. A file that cannot be read counts as empty.
SlurmSetup read_slurm_setup();

} // namespace moor::survey
