noinst_LTLIBRARIES += src/librma.la
src_librma_la_SOURCES = \
	src/rma/accumulate.cpp \
	src/rma/accumulate.hpp \
	src/rma/create.cpp \
	src/rma/create.hpp \
	src/rma/epochs.cpp \
	src/rma/fault.hpp \
	src/rma/handover.cpp \
	src/rma/handover.hpp \
	src/rma/locks.hpp \
	src/rma/nic_accumulates.cpp \
	src/rma/nic_accumulates.hpp \
	src/rma/nic_atomics.cpp \
	src/rma/nic_atomics.hpp \
	src/rma/nic_locks.cpp \
	src/rma/nic_locks.hpp \
	src/rma/origin.cpp \
	src/rma/origin.hpp \
	src/rma/protocol.hpp \
	src/rma/regions.cpp \
	src/rma/regions.hpp \
	src/rma/target.cpp \
	src/rma/target.hpp \
	src/rma/window.cpp \
	src/rma/window.hpp

check_PROGRAMS += testsuite/unit/rma_test
TESTS += testsuite/unit/rma_test
testsuite_unit_rma_test_SOURCES = \
	testsuite/unit/rma/accumulates.cpp \
	testsuite/unit/rma/locks.cpp \
	testsuite/unit/rma/window_job.cpp \
	testsuite/unit/rma/window_job.hpp
testsuite_unit_rma_test_LDADD = testsuite/libcluster.la src/librma.la src/libcoll.la $(ENGINE_LIBS) \
	$(RPC_LIBS) $(BASE_LIBS) $(UNIT_LIBS)
