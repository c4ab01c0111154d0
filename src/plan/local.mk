noinst_LTLIBRARIES += src/libplan.la
src_libplan_la_SOURCES = \
	src/plan/address.cpp \
	src/plan/address.hpp \
	src/plan/candidate.cpp \
	src/plan/candidate.hpp \
	src/plan/choice.cpp \
	src/plan/choice.hpp \
	src/plan/codec.cpp \
	src/plan/codec.hpp \
	src/plan/counters.cpp \
	src/plan/counters.hpp \
	src/plan/cpus.cpp \
	src/plan/cpus.hpp \
	src/plan/diagnosis.cpp \
	src/plan/diagnosis.hpp \
	src/plan/fault_table.cpp \
	src/plan/fault_table.hpp \
	src/plan/inventory.cpp \
	src/plan/inventory.hpp \
	src/plan/job.hpp \
	src/plan/locked_memory.cpp \
	src/plan/locked_memory.hpp \
	src/plan/merit.cpp \
	src/plan/merit.hpp \
	src/plan/names.cpp \
	src/plan/names.hpp \
	src/plan/network.cpp \
	src/plan/network.hpp \
	src/plan/pinning.cpp \
	src/plan/pinning.hpp \
	src/plan/placement.cpp \
	src/plan/placement.hpp \
	src/plan/plan.cpp \
	src/plan/plan.hpp \
	src/plan/policy.cpp \
	src/plan/policy.hpp \
	src/plan/provider.cpp \
	src/plan/provider.hpp \
	src/plan/rail.hpp \
	src/plan/record.cpp \
	src/plan/record.hpp \
	src/plan/rejection.cpp \
	src/plan/routing.cpp \
	src/plan/routing.hpp \
	src/plan/selector.cpp \
	src/plan/selector.hpp \
	src/plan/shared_settings.cpp \
	src/plan/shared_settings.hpp \
	src/plan/shortage.cpp \
	src/plan/shortage.hpp \
	src/plan/spares.cpp \
	src/plan/vote.hpp

# Apart, so that libmpi does not carry JSON.
noinst_LTLIBRARIES += src/libexplain.la
src_libexplain_la_SOURCES = \
	src/plan/explain.cpp \
	src/plan/explain.hpp \
	src/plan/json.cpp \
	src/plan/json.hpp \
	src/plan/table.hpp

# Each is followed by $(BASE_LIBS). The second needs the first after it.
PLAN_LIBS = src/libplan.la
EXPLAIN_LIBS = src/libexplain.la

check_LTLIBRARIES += testsuite/libmachines.la
testsuite_libmachines_la_SOURCES = testsuite/unit/plan/machines.cpp testsuite/unit/plan/machines.hpp

check_PROGRAMS += testsuite/unit/plan_test
TESTS += testsuite/unit/plan_test
testsuite_unit_plan_test_SOURCES = \
	testsuite/unit/plan/fault_table.cpp \
	testsuite/unit/plan/faults.cpp \
	testsuite/unit/plan/layout.cpp \
	testsuite/unit/plan/locked_memory.cpp \
	testsuite/unit/plan/pasted.cpp \
	testsuite/unit/plan/policy.cpp \
	testsuite/unit/plan/properties.cpp \
	testsuite/unit/plan/rails.cpp \
	testsuite/unit/plan/ranking.cpp
testsuite_unit_plan_test_LDADD = testsuite/libmachines.la $(EXPLAIN_LIBS) $(PLAN_LIBS) $(BASE_LIBS) $(UNIT_LIBS)

check_PROGRAMS += contrib/bench/planning
contrib_bench_planning_SOURCES = contrib/bench/planning.cpp
contrib_bench_planning_LDADD = $(PLAN_LIBS) $(BASE_LIBS)

EXTRA_DIST += testsuite/provider
