
bin_PROGRAMS += src/cmd/moorctl
src_cmd_moorctl_SOURCES = \
	src/cmd/moorctl.cpp \
	src/cmd/moorctl_explain.cpp \
	src/cmd/moorctl_explain.hpp
src_cmd_moorctl_LDADD = src/liblink.la $(SURVEY_LIBS) $(EXPLAIN_LIBS) $(PLAN_LIBS) $(BASE_LIBS)

SUITES += testsuite/moorctl.suite
EXTRA_DIST += testsuite/moorctl
