noinst_LTLIBRARIES += src/libchannel.la
src_libchannel_la_SOURCES = \
	src/channel/channel.cpp \
	src/channel/channel.hpp \
	src/channel/early_exit.cpp \
	src/channel/failover.cpp \
	src/channel/failover.hpp \
	src/channel/job_table.cpp \
	src/channel/job_table.hpp \
	src/channel/peer.hpp \
	src/channel/reliable_stream.cpp \
	src/channel/remote_jobs.cpp \
	src/channel/rma.cpp \
	src/channel/routes.hpp \
	src/channel/stall_check.cpp \
	src/channel/striping.cpp \
	src/channel/striping.hpp

check_PROGRAMS += testsuite/unit/channel_test
TESTS += testsuite/unit/channel_test
testsuite_unit_channel_test_SOURCES = \
	testsuite/unit/channel/failover.cpp \
	testsuite/unit/channel/multirail_cluster.cpp \
	testsuite/unit/channel/multirail_cluster.hpp
testsuite_unit_channel_test_LDADD = testsuite/libcluster.la $(ENGINE_LIBS) $(RPC_LIBS) $(BASE_LIBS) $(UNIT_LIBS)
