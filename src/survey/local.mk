noinst_LTLIBRARIES += src/libsurvey.la
src_libsurvey_la_SOURCES = \
	src/survey/locality.cpp \
	src/survey/netlink.cpp \
	src/survey/port_watch.cpp \
	src/survey/port_watch.hpp \
	src/survey/slurm.cpp \
	src/survey/slurm.hpp \
	src/survey/sources.hpp \
	src/survey/survey.cpp \
	src/survey/survey.hpp \
	src/survey/sysfs.cpp

# Apart, because ranks need these and not hwloc or netlink.
noinst_LTLIBRARIES += src/libdevices.la
src_libdevices_la_SOURCES = \
	src/survey/files.cpp \
	src/survey/files.hpp \
	src/survey/verbs.cpp \
	src/survey/verbs.hpp

# It is followed by $(PLAN_LIBS) and $(BASE_LIBS).
SURVEY_LIBS = src/libsurvey.la src/libdevices.la $(HWLOC_LIBS) $(NETLINK_LIBS)

check_PROGRAMS += testsuite/unit/survey_test
TESTS += testsuite/unit/survey_test
testsuite_unit_survey_test_SOURCES = \
	testsuite/unit/survey/hardware.cpp
testsuite_unit_survey_test_LDADD = $(SURVEY_LIBS) $(PLAN_LIBS) $(BASE_LIBS) $(UNIT_LIBS)
