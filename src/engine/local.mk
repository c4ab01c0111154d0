noinst_LTLIBRARIES += src/libengine.la
src_libengine_la_SOURCES = \
	src/engine/bad_buffers.cpp \
	src/engine/counters.cpp \
	src/engine/counters.hpp \
	src/engine/engine.cpp \
	src/engine/engine.hpp \
	src/engine/envelope.hpp \
	src/engine/group.cpp \
	src/engine/group.hpp \
	src/engine/holds.hpp \
	src/engine/lock.cpp \
	src/engine/lock.hpp \
	src/engine/matcher.cpp \
	src/engine/matcher.hpp \
	src/engine/neighbours.cpp \
	src/engine/protocol.hpp \
	src/engine/queue_table.cpp \
	src/engine/queue_table.hpp \
	src/engine/rendezvous.cpp \
	src/engine/request.hpp \
	src/engine/seeking.cpp \
	src/engine/sending.cpp \
	src/engine/severance.hpp \
	src/engine/swapping.cpp \
	src/engine/trouble.cpp \
	src/engine/unexpected.cpp \
	src/engine/waiter.cpp \
	src/engine/waiter.hpp \
	src/engine/withholding.cpp

ENGINE_LIBS = src/libengine.la src/libdatatype.la src/libchannel.la src/liblink.la

# The engine's tie to a real job, which also needs boot/.
noinst_LTLIBRARIES += src/libruntime.la
src_libruntime_la_SOURCES = \
	src/engine/descriptors.cpp \
	src/engine/descriptors.hpp \
	src/engine/kin.cpp \
	src/engine/kin.hpp \
	src/engine/rails.cpp \
	src/engine/rails.hpp \
	src/engine/runtime.cpp \
	src/engine/runtime.hpp \
	src/engine/runtime_finalize.cpp \
	src/engine/sentry.cpp \
	src/engine/sentry.hpp \
	src/engine/witness.cpp \
	src/engine/witness.hpp

# Engines joined by a simulated network, for the unit tests of this folder and those above it.
check_LTLIBRARIES += testsuite/libcluster.la
testsuite_libcluster_la_SOURCES = \
	testsuite/unit/support/cluster.cpp \
	testsuite/unit/support/cluster.hpp \
	testsuite/unit/support/cross_memory.cpp \
	testsuite/unit/support/cross_memory.hpp \
	testsuite/unit/support/simulated_link.cpp \
	testsuite/unit/support/simulated_link.hpp

check_PROGRAMS += testsuite/unit/engine_test
TESTS += testsuite/unit/engine_test
testsuite_unit_engine_test_SOURCES = \
	testsuite/unit/engine/fabric.cpp \
	testsuite/unit/engine/floods.cpp \
	testsuite/unit/engine/groups.cpp \
	testsuite/unit/engine/letters.hpp \
	testsuite/unit/engine/locking.cpp \
	testsuite/unit/engine/matching.cpp \
	testsuite/unit/engine/neighbours.cpp \
	testsuite/unit/engine/transfers.cpp \
	testsuite/unit/engine/trouble.cpp
testsuite_unit_engine_test_LDADD = testsuite/libcluster.la $(ENGINE_LIBS) $(PLAN_LIBS) $(BASE_LIBS) $(UNIT_LIBS)
