noinst_LTLIBRARIES += src/libchannel.la
src_libchannel_la_SOURCES = \
	src/channel/backlog.cpp \
	src/channel/backlog.hpp \
	src/channel/bulk.cpp \
	src/channel/bulk.hpp \
	src/channel/bulk_protocol.hpp \
	src/channel/bulk_receiver.cpp \
	src/channel/bulk_receiver.hpp \
	src/channel/bulk_sender.cpp \
	src/channel/bulk_sender.hpp \
	src/channel/callbacks.hpp \
	src/channel/channel.cpp \
	src/channel/channel.hpp \
	src/channel/disconnect.hpp \
	src/channel/drain.cpp \
	src/channel/incidents.cpp \
	src/channel/incidents.hpp \
	src/channel/inter_job_segments.cpp \
	src/channel/inter_job_segments.hpp \
	src/channel/job_table.cpp \
	src/channel/job_table.hpp \
	src/channel/link_keeper.cpp \
	src/channel/link_keeper.hpp \
	src/channel/open_transfers.cpp \
	src/channel/open_transfers.hpp \
	src/channel/packet.hpp \
	src/channel/path_monitor.cpp \
	src/channel/path_monitor.hpp \
	src/channel/path_state.hpp \
	src/channel/peer.hpp \
	src/channel/peer_table.cpp \
	src/channel/peer_table.hpp \
	src/channel/rail_record.cpp \
	src/channel/rail_record.hpp \
	src/channel/rail_set.cpp \
	src/channel/rail_set.hpp \
	src/channel/rate_check.cpp \
	src/channel/rate_check.hpp \
	src/channel/recovery.cpp \
	src/channel/recovery.hpp \
	src/channel/reliable_stream.cpp \
	src/channel/reliable_stream.hpp \
	src/channel/remote_jobs.cpp \
	src/channel/replay_buffer.hpp \
	src/channel/rma.cpp \
	src/channel/rma.hpp \
	src/channel/route_choice.cpp \
	src/channel/route_choice.hpp \
	src/channel/routes.hpp \
	src/channel/send_ring.hpp \
	src/channel/shm_peer.hpp \
	src/channel/signal.hpp \
	src/channel/signaller.cpp \
	src/channel/signaller.hpp \
	src/channel/stall_check.cpp \
	src/channel/stall_check.hpp \
	src/channel/stream_send.cpp \
	src/channel/traffic.hpp \
	src/channel/wait_descriptors.hpp

check_PROGRAMS += testsuite/unit/channel_test
TESTS += testsuite/unit/channel_test
testsuite_unit_channel_test_SOURCES = \
	testsuite/unit/channel/bulk.cpp \
	testsuite/unit/channel/checking_client.cpp \
	testsuite/unit/channel/checking_client.hpp \
	testsuite/unit/channel/failover.cpp \
	testsuite/unit/channel/health.cpp \
	testsuite/unit/channel/multirail_cluster.cpp \
	testsuite/unit/channel/multirail_cluster.hpp \
	testsuite/unit/channel/rail_link.cpp \
	testsuite/unit/channel/rail_link.hpp \
	testsuite/unit/channel/rail_link_poll.cpp \
	testsuite/unit/channel/schedules.cpp \
	testsuite/unit/channel/send_memory.cpp \
	testsuite/unit/channel/signals.cpp \
	testsuite/unit/channel/simulated_rail.cpp \
	testsuite/unit/channel/simulated_rail.hpp \
	testsuite/unit/channel/timeline.hpp \
	testsuite/unit/channel/trace.cpp \
	testsuite/unit/channel/trace.hpp
testsuite_unit_channel_test_LDADD = testsuite/libcluster.la $(ENGINE_LIBS) $(RPC_LIBS) $(BASE_LIBS) $(UNIT_LIBS)
