noinst_LTLIBRARIES += src/libplanner.la
src_libplanner_la_SOURCES = \
	src/planner/candidates.cpp \
	src/planner/candidates.hpp \
	src/planner/domains.cpp \
	src/planner/domains.hpp \
	src/planner/failover_routes.cpp \
	src/planner/failover_routes.hpp \
	src/planner/gpu_locality.cpp \
	src/planner/gpu_locality.hpp \
	src/planner/make_record.cpp \
	src/planner/make_record.hpp \
	src/planner/network_choice.cpp \
	src/planner/network_choice.hpp \
	src/planner/networks.cpp \
	src/planner/networks.hpp \
	src/planner/nic_assignment.cpp \
	src/planner/nic_assignment.hpp \
	src/planner/nic_capacity.cpp \
	src/planner/nic_capacity.hpp \
	src/planner/provider_prechecks.cpp \
	src/planner/provider_prechecks.hpp \
	src/planner/rejection.cpp \
	src/planner/rejection.hpp \
	src/planner/score.cpp \
	src/planner/score.hpp \
	src/planner/standby_rails.cpp

check_LTLIBRARIES += testsuite/libmachines.la
testsuite_libmachines_la_SOURCES = testsuite/unit/planner/machines.cpp testsuite/unit/planner/machines.hpp

check_PROGRAMS += testsuite/unit/planner_test
TESTS += testsuite/unit/planner_test
testsuite_unit_planner_test_SOURCES = \
	testsuite/unit/planner/fault_table.cpp \
	testsuite/unit/planner/faults.cpp \
	testsuite/unit/planner/gpu_path.cpp \
	testsuite/unit/planner/gpu_requests.cpp \
	testsuite/unit/planner/layout.cpp \
	testsuite/unit/planner/locked_memory.cpp \
	testsuite/unit/planner/pasted.cpp \
	testsuite/unit/planner/policy.cpp \
	testsuite/unit/planner/properties.cpp \
	testsuite/unit/planner/rails.cpp \
	testsuite/unit/planner/ranking.cpp \
	testsuite/unit/planner/rejected_rows.cpp
testsuite_unit_planner_test_LDADD = testsuite/libmachines.la src/libdiagnose.la src/libplanner.la \
	$(RPC_LIBS) $(BASE_LIBS) $(UNIT_LIBS)

check_PROGRAMS += contrib/bench/planning
contrib_bench_planning_SOURCES = contrib/bench/planning.cpp
contrib_bench_planning_LDADD = src/libplanner.la src/libplan.la $(BASE_LIBS)
