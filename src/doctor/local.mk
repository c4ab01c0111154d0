noinst_LTLIBRARIES += src/libdoctor.la
src_libdoctor_la_SOURCES = \
	src/doctor/blame.cpp \
	src/doctor/blame.hpp \
	src/doctor/checkup.cpp \
	src/doctor/checkup.hpp \
	src/doctor/gauge.cpp \
	src/doctor/gauge.hpp \
	src/doctor/judge.cpp \
	src/doctor/judge.hpp \
	src/doctor/pairing.cpp \
	src/doctor/pairing.hpp \
	src/doctor/party.cpp \
	src/doctor/party.hpp \
	src/doctor/report.cpp \
	src/doctor/report.hpp \
	src/doctor/rounds.cpp \
	src/doctor/rounds.hpp \
	src/doctor/slurm.cpp \
	src/doctor/speeds.cpp \
	src/doctor/speeds.hpp \
	src/doctor/tour.cpp \
	src/doctor/tour.hpp

# It is followed by $(AGENT_LIBS) and all that those are.
DOCTOR_LIBS = src/libdoctor.la src/libruntime.la $(ENGINE_LIBS)

check_PROGRAMS += testsuite/unit/doctor_test
TESTS += testsuite/unit/doctor_test
testsuite_unit_doctor_test_SOURCES = testsuite/unit/doctor/verdicts.cpp
testsuite_unit_doctor_test_LDADD = $(src_cmd_moorctl_LDADD) $(UNIT_LIBS)
