noinst_LTLIBRARIES += src/libplan.la
src_libplan_la_SOURCES = \
	src/plan/error_counters.cpp \
	src/plan/error_counters.hpp \
	src/plan/fault_table.cpp \
	src/plan/fault_table.hpp \
	src/plan/inventory.cpp \
	src/plan/inventory.hpp \
	src/plan/job.hpp \
	src/plan/nic_limits.hpp \
	src/plan/node_record.cpp \
	src/plan/node_record.hpp \
	src/plan/placement.cpp \
	src/plan/placement.hpp \
	src/plan/plan.cpp \
	src/plan/plan.hpp \
	src/plan/policy.cpp \
	src/plan/policy.hpp \
	src/plan/policy_sources.cpp \
	src/plan/policy_sources.hpp \
	src/plan/policy_table.cpp \
	src/plan/policy_table.hpp \
	src/plan/provider_fit.cpp \
	src/plan/provider_fit.hpp \
	src/plan/providers.cpp \
	src/plan/providers.hpp \
	src/plan/rail.hpp \
	src/plan/rma_support.hpp \
	src/plan/routing.cpp \
	src/plan/routing.hpp \
	src/plan/rxm_pools.cpp \
	src/plan/rxm_pools.hpp \
	src/plan/selector.cpp \
	src/plan/selector.hpp \
	src/plan/shared_settings.cpp \
	src/plan/shared_settings.hpp \
	src/plan/task_binding.hpp \
	src/plan/vote.hpp
