noinst_LTLIBRARIES += src/libdoctor.la
src_libdoctor_la_SOURCES = \
	src/doctor/analysis.cpp \
	src/doctor/analysis.hpp \
	src/doctor/capture.cpp \
	src/doctor/capture.hpp \
	src/doctor/capture_file.cpp \
	src/doctor/capture_file.hpp \
	src/doctor/fabric_dump.cpp \
	src/doctor/fabric_dump.hpp \
	src/doctor/fault_attribution.cpp \
	src/doctor/fault_attribution.hpp \
	src/doctor/group.cpp \
	src/doctor/group.hpp \
	src/doctor/message_checks.cpp \
	src/doctor/message_checks.hpp \
	src/doctor/node_checks.cpp \
	src/doctor/node_checks.hpp \
	src/doctor/pairing.cpp \
	src/doctor/pairing.hpp \
	src/doctor/path_bench.cpp \
	src/doctor/path_bench.hpp \
	src/doctor/report.cpp \
	src/doctor/report.hpp \
	src/doctor/ring.cpp \
	src/doctor/ring.hpp \
	src/doctor/rounds.cpp \
	src/doctor/rounds.hpp \
	src/doctor/run.cpp \
	src/doctor/run.hpp \
	src/doctor/slurm_checks.cpp \
	src/doctor/speeds.cpp \
	src/doctor/speeds.hpp \
	src/doctor/traffic.cpp \
	src/doctor/traffic.hpp \
	src/doctor/traffic_job.cpp \
	src/doctor/traffic_job.hpp \
	src/doctor/watched_child.cpp \
	src/doctor/watched_child.hpp \
	src/doctor/window_checks.cpp \
	src/doctor/window_checks.hpp

check_PROGRAMS += testsuite/unit/doctor_test
TESTS += testsuite/unit/doctor_test
testsuite_unit_doctor_test_SOURCES = \
	testsuite/unit/doctor/verdicts.cpp
testsuite_unit_doctor_test_LDADD = $(src_cmd_moorctl_LDADD) $(UNIT_LIBS)
