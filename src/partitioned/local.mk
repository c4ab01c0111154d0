noinst_LTLIBRARIES += src/libpartitioned.la
src_libpartitioned_la_SOURCES = \
	src/partitioned/protocol.hpp \
	src/partitioned/receiver.cpp \
	src/partitioned/receiver.hpp \
	src/partitioned/sender.cpp \
	src/partitioned/sender.hpp

check_PROGRAMS += testsuite/unit/partitioned_test
TESTS += testsuite/unit/partitioned_test
testsuite_unit_partitioned_test_SOURCES = \
	testsuite/unit/partitioned/protocol.cpp
testsuite_unit_partitioned_test_LDADD = testsuite/libcluster.la src/libpartitioned.la \
	$(ENGINE_LIBS) $(RPC_LIBS) $(BASE_LIBS) $(UNIT_LIBS)
