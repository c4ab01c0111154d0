noinst_LTLIBRARIES += src/libdpm.la
src_libdpm_la_SOURCES = \
	src/dpm/blocking.cpp \
	src/dpm/blocking.hpp \
	src/dpm/connect.cpp \
	src/dpm/connect.hpp \
	src/dpm/disconnect.cpp \
	src/dpm/disconnect.hpp \
	src/dpm/errors.hpp \
	src/dpm/name_folder.cpp \
	src/dpm/name_folder.hpp \
	src/dpm/name_service.cpp \
	src/dpm/name_service.hpp \
	src/dpm/port.cpp \
	src/dpm/port.hpp \
	src/dpm/port_name.cpp \
	src/dpm/port_name.hpp \
	src/dpm/spawn.cpp \
	src/dpm/spawn.hpp \
	src/dpm/spawn_client.hpp \
	src/dpm/spawn_keys.cpp \
	src/dpm/spawn_keys.hpp \
	src/dpm/wireup.cpp \
	src/dpm/wireup.hpp

check_PROGRAMS += testsuite/unit/dpm_test
TESTS += testsuite/unit/dpm_test
testsuite_unit_dpm_test_SOURCES = \
	testsuite/unit/dpm/join.cpp \
	testsuite/unit/dpm/name_folder.cpp \
	testsuite/unit/dpm/port_names.cpp \
	testsuite/unit/dpm/ports.cpp
testsuite_unit_dpm_test_LDADD = testsuite/libcluster.la $(MPI_RUNTIME_LIBS) src/libhosts.la \
	$(ENGINE_LIBS) $(RPC_LIBS) $(BASE_LIBS) $(UNIT_LIBS)
