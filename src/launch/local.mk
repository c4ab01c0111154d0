noinst_LTLIBRARIES += src/liblaunch.la
src_liblaunch_la_SOURCES = \
	src/launch/courier.cpp \
	src/launch/courier.hpp \
	src/launch/envoy.cpp \
	src/launch/envoy.hpp \
	src/launch/exports.cpp \
	src/launch/exports.hpp \
	src/launch/fleet.cpp \
	src/launch/fleet.hpp \
	src/launch/job.cpp \
	src/launch/job.hpp \
	src/launch/layout.cpp \
	src/launch/layout.hpp \
	src/launch/messages.hpp \
	src/launch/options.cpp \
	src/launch/options.hpp \
	src/launch/outpost.cpp \
	src/launch/outpost.hpp \
	src/launch/printer.cpp \
	src/launch/printer.hpp \
	src/launch/warden.cpp \
	src/launch/warden.hpp \
	src/launch/warden_steps.cpp \
	src/launch/warden_steps.hpp

# Apart, because libmpi reads the info keys of MPI_Comm_spawn with it.
noinst_LTLIBRARIES += src/libhosts.la
src_libhosts_la_SOURCES = \
	src/launch/binding_options.cpp \
	src/launch/binding_options.hpp \
	src/launch/hosts.cpp \
	src/launch/hosts.hpp \
	src/launch/text_file.cpp \
	src/launch/text_file.hpp

# It is followed by $(BOOT_LIBS), $(PLAN_LIBS) and $(BASE_LIBS). Of the agent it needs only the dialling.
LAUNCH_LIBS = src/liblaunch.la src/libhosts.la src/libagent.la $(HUB_LIBS)

check_PROGRAMS += testsuite/unit/launch_test
TESTS += testsuite/unit/launch_test
testsuite_unit_launch_test_SOURCES = \
	testsuite/unit/launch/allocation.cpp \
	testsuite/unit/launch/hosts.cpp \
	testsuite/unit/launch/layout.cpp
testsuite_unit_launch_test_LDADD = $(LAUNCH_LIBS) $(BOOT_LIBS) $(PLAN_LIBS) $(BASE_LIBS) $(UNIT_LIBS)
