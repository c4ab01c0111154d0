check_LTLIBRARIES += testsuite/libfuzz.la
testsuite_libfuzz_la_SOURCES = \
	testsuite/fuzz/samples.cpp \
	testsuite/fuzz/samples.hpp \
	testsuite/fuzz/targets.cpp \
	testsuite/fuzz/targets.hpp
FUZZ_LIBS = testsuite/libfuzz.la testsuite/libcluster.la testsuite/libmachines.la $(MPI_RUNTIME_LIBS) \
	$(DAEMON_LIBS) $(ENGINE_LIBS) $(RPC_LIBS) $(BASE_LIBS)

check_PROGRAMS += testsuite/unit/fuzz_test
TESTS += testsuite/unit/fuzz_test
testsuite_unit_fuzz_test_SOURCES = testsuite/fuzz/replay.cpp
testsuite_unit_fuzz_test_LDADD = $(FUZZ_LIBS) $(UNIT_LIBS)

# It needs clang, and --enable-sanitizers=fuzzer-no-link, with which the linker drops no unused code.
EXTRA_PROGRAMS = testsuite/fuzz/fuzzer
testsuite_fuzz_fuzzer_SOURCES = testsuite/fuzz/fuzzer.cpp
testsuite_fuzz_fuzzer_LDADD = $(FUZZ_LIBS) $(CHECK_LIBS)
testsuite_fuzz_fuzzer_LDFLAGS = $(AM_LDFLAGS) -fsanitize=fuzzer
