// The binary interface that this copy of mpi/ is compiled for.
#pragma once

#include "mpi/abi/mpich/encoding.hpp"
