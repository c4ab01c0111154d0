noinst_LTLIBRARIES += src/libhub.la
src_libhub_la_SOURCES = \
	src/hub/action_executor.cpp \
	src/hub/action_executor.hpp \
	src/hub/actions.hpp \
	src/hub/agent_table.cpp \
	src/hub/agent_table.hpp \
	src/hub/blame.cpp \
	src/hub/blame.hpp \
	src/hub/cancellation.cpp \
	src/hub/cancellation.hpp \
	src/hub/child_hub.cpp \
	src/hub/child_hub.hpp \
	src/hub/daemon.cpp \
	src/hub/daemon.hpp \
	src/hub/disabled_ports.cpp \
	src/hub/disabled_ports.hpp \
	src/hub/failover_log.cpp \
	src/hub/failover_log.hpp \
	src/hub/failover_manager.cpp \
	src/hub/failover_manager.hpp \
	src/hub/failover_text.cpp \
	src/hub/failover_text.hpp \
	src/hub/fault_locator.cpp \
	src/hub/fault_locator.hpp \
	src/hub/hang_detector.cpp \
	src/hub/hang_detector.hpp \
	src/hub/health_monitor.cpp \
	src/hub/health_monitor.hpp \
	src/hub/host_pool.cpp \
	src/hub/host_pool.hpp \
	src/hub/hub.cpp \
	src/hub/hub.hpp \
	src/hub/job_layout.hpp \
	src/hub/launch_watch.cpp \
	src/hub/launch_watch.hpp \
	src/hub/name_service.cpp \
	src/hub/name_service.hpp \
	src/hub/network_monitors.cpp \
	src/hub/network_monitors.hpp \
	src/hub/path_evidence.cpp \
	src/hub/path_evidence.hpp \
	src/hub/path_queue.cpp \
	src/hub/path_queue.hpp \
	src/hub/path_reporter.cpp \
	src/hub/path_reporter.hpp \
	src/hub/probe_round.cpp \
	src/hub/probe_round.hpp \
	src/hub/probe_scheduler.cpp \
	src/hub/probe_scheduler.hpp \
	src/hub/proved_network.hpp \
	src/hub/rail_prover.cpp \
	src/hub/rail_prover.hpp \
	src/hub/run.cpp \
	src/hub/run.hpp \
	src/hub/spawn_manager.cpp \
	src/hub/spawn_manager.hpp \
	src/hub/step_log.cpp \
	src/hub/step_log.hpp \
	src/hub/wireup.cpp \
	src/hub/wireup.hpp

check_PROGRAMS += testsuite/unit/hub_test
TESTS += testsuite/unit/hub_test
testsuite_unit_hub_test_SOURCES = \
	testsuite/unit/hub/blame.cpp \
	testsuite/unit/hub/cancellation.cpp \
	testsuite/unit/hub/failover_manager.cpp \
	testsuite/unit/hub/fault_locator.cpp \
	testsuite/unit/hub/hang_detector.cpp \
	testsuite/unit/hub/hang_report.cpp \
	testsuite/unit/hub/health_monitor.cpp \
	testsuite/unit/hub/host_pool.cpp \
	testsuite/unit/hub/hub.cpp \
	testsuite/unit/hub/name_service.cpp \
	testsuite/unit/hub/path_reporter.cpp \
	testsuite/unit/hub/probe_round.cpp \
	testsuite/unit/hub/probe_scheduler.cpp \
	testsuite/unit/hub/rail_prover.cpp \
	testsuite/unit/hub/simulated_job.cpp \
	testsuite/unit/hub/simulated_job.hpp \
	testsuite/unit/hub/simulator.cpp \
	testsuite/unit/hub/simulator.hpp \
	testsuite/unit/hub/step_log.cpp \
	testsuite/unit/hub/wireup.cpp
testsuite_unit_hub_test_LDADD = testsuite/libmachines.la $(DAEMON_LIBS) $(RPC_LIBS) $(BASE_LIBS) $(UNIT_LIBS)
