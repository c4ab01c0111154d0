noinst_LTLIBRARIES += src/libmpiexec.la
src_libmpiexec_la_SOURCES = \
	src/mpiexec/env_forwarding.cpp \
	src/mpiexec/env_forwarding.hpp \
	src/mpiexec/job.cpp \
	src/mpiexec/job.hpp \
	src/mpiexec/layout.cpp \
	src/mpiexec/layout.hpp \
	src/mpiexec/local_job.cpp \
	src/mpiexec/local_job.hpp \
	src/mpiexec/messages.hpp \
	src/mpiexec/option_table.cpp \
	src/mpiexec/option_table.hpp \
	src/mpiexec/options.cpp \
	src/mpiexec/options.hpp \
	src/mpiexec/output.cpp \
	src/mpiexec/output.hpp \
	src/mpiexec/proxy.cpp \
	src/mpiexec/proxy.hpp \
	src/mpiexec/proxy_set.cpp \
	src/mpiexec/proxy_set.hpp \
	src/mpiexec/proxy_steps.cpp \
	src/mpiexec/proxy_steps.hpp \
	src/mpiexec/remote_shell.cpp \
	src/mpiexec/remote_shell.hpp \
	src/mpiexec/remote_spawn.cpp \
	src/mpiexec/remote_spawn.hpp

check_PROGRAMS += testsuite/unit/mpiexec_test
TESTS += testsuite/unit/mpiexec_test
testsuite_unit_mpiexec_test_SOURCES = \
	testsuite/unit/mpiexec/allocation.cpp \
	testsuite/unit/mpiexec/hosts.cpp \
	testsuite/unit/mpiexec/layout.cpp
testsuite_unit_mpiexec_test_LDADD = src/libclient.la $(DAEMON_LIBS) $(RPC_LIBS) $(BASE_LIBS) $(UNIT_LIBS)
