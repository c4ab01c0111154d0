noinst_LTLIBRARIES += src/libhistory.la
src_libhistory_la_SOURCES = \
	src/history/ledger.cpp \
	src/history/ledger.hpp \
	src/history/record.hpp \
	src/history/record_line.cpp \
	src/history/record_line.hpp \
	src/history/reports.cpp \
	src/history/reports.hpp \
	src/history/times.cpp \
	src/history/times.hpp

check_PROGRAMS += testsuite/unit/history_test
TESTS += testsuite/unit/history_test
testsuite_unit_history_test_SOURCES = \
	testsuite/unit/history/ledger.cpp \
	testsuite/unit/history/record_line.cpp \
	testsuite/unit/history/records.hpp \
	testsuite/unit/history/times.cpp
testsuite_unit_history_test_LDADD = src/libhistory.la src/libdiagnose.la src/libplanner.la \
	$(RPC_LIBS) $(BASE_LIBS) $(UNIT_LIBS)
