noinst_LTLIBRARIES += src/libsurvey.la
src_libsurvey_la_SOURCES = \
	src/survey/gpus.cpp \
	src/survey/locality.cpp \
	src/survey/netlink.cpp \
	src/survey/nic_health.cpp \
	src/survey/nic_health.hpp \
	src/survey/node_files.cpp \
	src/survey/node_files.hpp \
	src/survey/rdma_devices.cpp \
	src/survey/slurm_conf.cpp \
	src/survey/slurm_conf.hpp \
	src/survey/snapshot.cpp \
	src/survey/snapshot.hpp \
	src/survey/sources.hpp \
	src/survey/survey.cpp \
	src/survey/survey.hpp

check_PROGRAMS += testsuite/unit/survey_test
TESTS += testsuite/unit/survey_test
testsuite_unit_survey_test_SOURCES = \
	testsuite/unit/survey/clusters.cpp \
	testsuite/unit/survey/gpu_nodes.cpp \
	testsuite/unit/survey/hardware.cpp \
	testsuite/unit/survey/staged_job.hpp \
	testsuite/unit/survey/staged_root.hpp
testsuite_unit_survey_test_LDADD = testsuite/libmachines.la src/libsurvey.la src/libdiagnose.la src/libplanner.la \
	$(RPC_LIBS) $(HWLOC_LIBS) $(NETLINK_LIBS) $(BASE_LIBS) $(UNIT_LIBS)
