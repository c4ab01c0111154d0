/* The header in which programs for Open MPI seek the GPU queries. Moor's are in mpi.h, except under the
 * standard binary interface, which has no extensions. */
#include "mpi.h"
