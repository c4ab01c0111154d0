noinst_LTLIBRARIES += src/libutil.la
src_libutil_la_SOURCES = \
	src/util/clock.hpp \
	src/util/codec.cpp \
	src/util/codec.hpp \
	src/util/copy.cpp \
	src/util/copy.hpp \
	src/util/cpu_set.cpp \
	src/util/cpu_set.hpp \
	src/util/cpu_vendor.hpp \
	src/util/error.cpp \
	src/util/error.hpp \
	src/util/free_list.hpp \
	src/util/hostlist.cpp \
	src/util/hostlist.hpp \
	src/util/ids.hpp \
	src/util/ip_address.cpp \
	src/util/ip_address.hpp \
	src/util/list.hpp \
	src/util/log.cpp \
	src/util/log.hpp \
	src/util/parse_values.cpp \
	src/util/parse_values.hpp \
	src/util/poll_gap.hpp \
	src/util/pool.hpp \
	src/util/ref.hpp \
	src/util/report_queue.hpp \
	src/util/safe_setenv.cpp \
	src/util/safe_setenv.hpp \
	src/util/settings.cpp \
	src/util/settings.hpp \
	src/util/spelling.cpp \
	src/util/spelling.hpp \
	src/util/strings.cpp \
	src/util/strings.hpp \
	src/util/unicode.cpp \
	src/util/unicode.hpp

# fmt's own code, for LEAN_LIBS.
noinst_LTLIBRARIES += src/libformatting.la
src_libformatting_la_SOURCES = src/util/formatting.cpp
src_libformatting_la_CPPFLAGS = $(INCLUDE_FLAGS)

check_PROGRAMS += testsuite/unit/util_test
TESTS += testsuite/unit/util_test
testsuite_unit_util_test_SOURCES = \
	testsuite/unit/util/containers.cpp \
	testsuite/unit/util/copy.cpp \
	testsuite/unit/util/safe_setenv.cpp \
	testsuite/unit/util/settings.cpp \
	testsuite/unit/util/unicode.cpp
testsuite_unit_util_test_LDADD = $(BASE_LIBS) $(UNIT_LIBS)
