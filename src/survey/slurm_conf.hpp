// What this node's slurm.conf and plugstack.conf say of Moor. The controller is not asked: it may be down.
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

    // As plugstack.conf names it, or its path in PluginDir. None if it is not to be loaded.
    std::optional<std::string> spank_plugin;
    std::vector<std::string> plugin_arguments;
};

// It follows includes. A file that cannot be read counts as empty.
SlurmSetup read_slurm_setup();

} // namespace moor::survey
