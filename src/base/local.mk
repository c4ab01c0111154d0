noinst_LTLIBRARIES += src/libbase.la
src_libbase_la_SOURCES = \
	src/base/affinity.cpp \
	src/base/affinity.hpp \
	src/base/clock.hpp \
	src/base/copy.cpp \
	src/base/copy.hpp \
	src/base/cpu.hpp \
	src/base/cpu_quota.cpp \
	src/base/cpu_quota.hpp \
	src/base/descriptor.cpp \
	src/base/descriptor.hpp \
	src/base/error.cpp \
	src/base/error.hpp \
	src/base/ids.hpp \
	src/base/kernel_file.cpp \
	src/base/kernel_file.hpp \
	src/base/list.hpp \
	src/base/log.cpp \
	src/base/log.hpp \
	src/base/mapping.cpp \
	src/base/mapping.hpp \
	src/base/memory_map.cpp \
	src/base/memory_map.hpp \
	src/base/pool.hpp \
	src/base/ref.hpp \
	src/base/report_queue.hpp \
	src/base/settings.cpp \
	src/base/settings.hpp \
	src/base/shared_library.cpp \
	src/base/shared_library.hpp \
	src/base/text.cpp \
	src/base/text.hpp \
	src/base/unicode.cpp \
	src/base/unicode.hpp \
	src/base/variables.cpp \
	src/base/variables.hpp

# A convenience library names only outside libraries. Whatever links it lists every folder that it
# needs, highest first, and ends with this.
BASE_LIBS = src/libbase.la $(FMT_LIBS) -ldl

# Takes the place of $(BASE_LIBS) in whatever every job step loads. libstdc++.so takes over a millisecond
# to load, and a step would pay that in srun, in the hub, and twice on each node.
LEAN_LIBS = src/libbase.la src/libformatting.la $(STATIC_RUNTIME) $(FMT_LIBS) -ldl

noinst_LTLIBRARIES += src/libformatting.la
src_libformatting_la_SOURCES = src/base/formatting.cpp
src_libformatting_la_CPPFLAGS = $(INCLUDE_FLAGS)

check_PROGRAMS += testsuite/unit/base_test
TESTS += testsuite/unit/base_test
testsuite_unit_base_test_SOURCES = \
	testsuite/unit/base/containers.cpp \
	testsuite/unit/base/copy.cpp \
	testsuite/unit/base/cpu_quota.cpp \
	testsuite/unit/base/settings.cpp \
	testsuite/unit/base/unicode.cpp \
	testsuite/unit/base/variables.cpp
testsuite_unit_base_test_LDADD = $(BASE_LIBS) $(UNIT_LIBS)
