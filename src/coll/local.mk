noinst_LTLIBRARIES += src/libcoll.la
src_libcoll_la_SOURCES = \
	src/coll/algorithms.hpp \
	src/coll/allgather.cpp \
	src/coll/allreduce.cpp \
	src/coll/alltoall.cpp \
	src/coll/barrier.cpp \
	src/coll/broadcast.cpp \
	src/coll/circulant.cpp \
	src/coll/collectives.hpp \
	src/coll/context_id.cpp \
	src/coll/context_id.hpp \
	src/coll/exchange.cpp \
	src/coll/exchange.hpp \
	src/coll/gather_scatter.cpp \
	src/coll/gatherv_tree.cpp \
	src/coll/host_blocks.hpp \
	src/coll/linear.cpp \
	src/coll/memory.hpp \
	src/coll/neighbour.cpp \
	src/coll/pending.hpp \
	src/coll/reduce.cpp \
	src/coll/reduce_scatter.cpp \
	src/coll/scan.cpp \
	src/coll/task.cpp \
	src/coll/task.hpp \
	src/coll/tree.cpp \
	src/coll/tree.hpp

check_LTLIBRARIES += testsuite/libjob.la
testsuite_libjob_la_SOURCES = \
	testsuite/unit/coll/cost_meter.hpp \
	testsuite/unit/coll/simulated_job.cpp \
	testsuite/unit/coll/simulated_job.hpp
SIMULATED_JOB_LIBS = testsuite/libjob.la testsuite/libcluster.la src/libcoll.la $(ENGINE_LIBS) $(BASE_LIBS)

check_PROGRAMS += contrib/bench/scale
contrib_bench_scale_SOURCES = contrib/bench/scale.cpp
contrib_bench_scale_LDADD = $(SIMULATED_JOB_LIBS) $(CHECK_LIBS)

check_PROGRAMS += testsuite/unit/coll_test
TESTS += testsuite/unit/coll_test
testsuite_unit_coll_test_SOURCES = \
	testsuite/unit/coll/costs.cpp \
	testsuite/unit/coll/data_movement.cpp \
	testsuite/unit/coll/mismatches.cpp \
	testsuite/unit/coll/reductions.cpp
testsuite_unit_coll_test_LDADD = $(SIMULATED_JOB_LIBS) $(UNIT_LIBS)
