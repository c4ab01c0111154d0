# Each folder is one convenience library, and testsuite/tree/test_layers.py says which may use which.
# A library must come before those that it uses, so a link line names the groups below in this order.

MPI_RUNTIME_LIBS = src/libio.la src/librma.la src/libdpm.la src/libpartitioned.la \
	src/libcoll.la src/libruntime.la src/libclient.la
DAEMON_LIBS = src/libmpiexec.la src/libagent.la src/libhub.la src/libprober.la src/libhosts.la \
	src/libhistory.la src/libdiagnose.la src/libsurvey.la src/libplanner.la src/liblink.la \
	$(HWLOC_LIBS) $(NETLINK_LIBS)
ENGINE_LIBS = src/libcomm.la src/libengine.la src/libdatatype.la src/libchannel.la src/liblink.la \
	src/libmemory.la
RPC_LIBS = src/librpc.la src/libslurm.la src/libplan.la $(NETTLE_LIBS)
BASE_LIBS = src/libos.la src/libutil.la $(FMT_LIBS) -ldl

# Takes the place of BASE_LIBS in whatever every job step loads. libstdc++.so takes over a millisecond to
# load, and a step would pay that in srun, in the hub, and twice on each node.
LEAN_LIBS = src/libos.la src/libutil.la src/libformatting.la $(STATIC_RUNTIME) $(FMT_LIBS) -ldl

include src/util/local.mk
include src/os/local.mk
include src/slurm/local.mk
include src/plan/local.mk
include src/planner/local.mk
include src/survey/local.mk
include src/rpc/local.mk
include src/diagnose/local.mk
include src/history/local.mk
include src/client/local.mk
include src/memory/local.mk
include src/link/local.mk
include src/prober/local.mk
include src/hub/local.mk
include src/agent/local.mk
include src/hosts/local.mk
include src/mpiexec/local.mk
include src/channel/local.mk
include src/datatype/local.mk
include src/engine/local.mk
include src/comm/local.mk
include src/runtime/local.mk
include src/coll/local.mk
include src/partitioned/local.mk
include src/dpm/local.mk
include src/rma/local.mk
include src/io/local.mk
include src/doctor/local.mk
include src/cmd/local.mk
