// The binary interface that this copy of mpi/ is compiled for.
#pragma once

#ifdef MOOR_STANDARD_ABI
#include "mpi/abi/standard/encoding.hpp"
#else
#include "mpi/abi/mpich/encoding.hpp"
#endif
