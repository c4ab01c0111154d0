// Slurm's SPANK header, with default visibility so that the hooks which it declares are exported.
#pragma once

#pragma GCC visibility push(default)
extern "C" {
#include <slurm/spank.h>
}
#pragma GCC visibility pop
