noinst_LTLIBRARIES += src/libdpm.la
src_libdpm_la_SOURCES = \
	src/dpm/port.cpp \
	src/dpm/port.hpp

check_PROGRAMS += testsuite/unit/dpm_test
TESTS += testsuite/unit/dpm_test
testsuite_unit_dpm_test_SOURCES = \
	testsuite/unit/dpm/port_names.cpp \
	testsuite/unit/dpm/ports.cpp
testsuite_unit_dpm_test_LDADD = $(MPI_RUNTIME_LIBS) $(ENGINE_LIBS) $(RPC_LIBS) $(BASE_LIBS) $(UNIT_LIBS)
