# Every test speaks TAP. A folder's unit tests are declared in that folder's local.mk.

check_LTLIBRARIES += testsuite/libunit.la
testsuite_libunit_la_SOURCES = testsuite/unit/main.cpp testsuite/unit/unit.hpp
UNIT_LIBS = testsuite/libunit.la $(CHECK_LIBS)

# The Python suites run an installed copy, as users do.
STAGE = $(abs_builddir)/stage
check_DATA = stage
.PHONY: stage
stage: all-am
	$(AM_V_GEN)$(MAKE) $(AM_MAKEFLAGS) -s install DESTDIR=$(STAGE) >/dev/null

include testsuite/fuzz/local.mk

SUITES += testsuite/tree.suite testsuite/site.suite testsuite/cluster.suite testsuite/verbs.suite \
	testsuite/fabrics.suite testsuite/gpu.suite
TESTS += $(SUITES)
EXTRA_DIST += \
	testsuite/case_files.py \
	testsuite/clients \
	testsuite/cluster \
	testsuite/conftest.py \
	testsuite/containers \
	testsuite/fabrics \
	testsuite/gpu \
	testsuite/lanes \
	testsuite/leaks.supp \
	testsuite/mpi \
	testsuite/newer \
	testsuite/provider \
	testsuite/pytest.ini \
	testsuite/run-suite \
	testsuite/site \
	testsuite/site_guests \
	testsuite/tree \
	testsuite/verbs

TAP_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(srcdir)/.autotools/tap-driver.sh
LOG_DRIVER = $(TAP_DRIVER)

# The test NAME.suite is the pytest folder NAME.
TEST_EXTENSIONS = .suite
SUITE_LOG_DRIVER = $(TAP_DRIVER)
SUITE_LOG_COMPILER = $(srcdir)/testsuite/run-suite
testsuite/%.suite: ;

AM_TESTS_ENVIRONMENT = export PYTEST='$(PYTEST)' TEST_BUILD='$(abs_builddir)' \
	LSAN_OPTIONS='suppressions=$(abs_srcdir)/testsuite/leaks.supp:print_suppressions=0' \
	TEST_PREFIX='$(STAGE)$(prefix)' TEST_CFLAGS='$(WARNING_FLAGS) $(SANITIZER_FLAGS)';

clean-local:
	rm -rf stage programs strict
