# What ranks, plugins and agents share. It is followed by $(PLAN_LIBS) and $(BASE_LIBS).
noinst_LTLIBRARIES += src/libboot.la
src_libboot_la_SOURCES = \
	src/boot/allocation.cpp \
	src/boot/allocation.hpp \
	src/boot/caller.cpp \
	src/boot/caller.hpp \
	src/boot/census_messages.hpp \
	src/boot/connection.cpp \
	src/boot/connection.hpp \
	src/boot/crypto.cpp \
	src/boot/crypto.hpp \
	src/boot/desk.cpp \
	src/boot/desk.hpp \
	src/boot/directory.cpp \
	src/boot/directory.hpp \
	src/boot/door.cpp \
	src/boot/door.hpp \
	src/boot/environment.cpp \
	src/boot/environment.hpp \
	src/boot/exit_messages.hpp \
	src/boot/family_messages.hpp \
	src/boot/gate.cpp \
	src/boot/gate.hpp \
	src/boot/handshake.cpp \
	src/boot/handshake.hpp \
	src/boot/launch.cpp \
	src/boot/launch.hpp \
	src/boot/limits.cpp \
	src/boot/limits.hpp \
	src/boot/line.cpp \
	src/boot/line.hpp \
	src/boot/loop.cpp \
	src/boot/loop.hpp \
	src/boot/member.cpp \
	src/boot/member.hpp \
	src/boot/membership.cpp \
	src/boot/membership.hpp \
	src/boot/messages.hpp \
	src/boot/own_job.hpp \
	src/boot/pmi.cpp \
	src/boot/pmi.hpp \
	src/boot/pmix.cpp \
	src/boot/pmix.hpp \
	src/boot/ports.cpp \
	src/boot/ports.hpp \
	src/boot/process.cpp \
	src/boot/process.hpp \
	src/boot/process_manager.hpp \
	src/boot/rail_messages.hpp \
	src/boot/scontrol.cpp \
	src/boot/scontrol.hpp \
	src/boot/socket.cpp \
	src/boot/socket.hpp \
	src/boot/step.cpp \
	src/boot/step.hpp \
	src/boot/system_log.cpp \
	src/boot/system_log.hpp \
	src/boot/task_variables.cpp \
	src/boot/task_variables.hpp \
	src/boot/watch_messages.hpp
BOOT_LIBS = src/libboot.la $(NETTLE_LIBS)

# Apart, so that libmpi and the plugins do not carry it. It is followed by $(BOOT_LIBS).
noinst_LTLIBRARIES += src/libhub.la
src_libhub_la_SOURCES = \
	src/boot/hub/brood.cpp \
	src/boot/hub/brood.hpp \
	src/boot/hub/cancellation.cpp \
	src/boot/hub/cancellation.hpp \
	src/boot/hub/casebook.cpp \
	src/boot/hub/casebook.hpp \
	src/boot/hub/census.cpp \
	src/boot/hub/census.hpp \
	src/boot/hub/daemon.cpp \
	src/boot/hub/daemon.hpp \
	src/boot/hub/family.cpp \
	src/boot/hub/family.hpp \
	src/boot/hub/host_pool.cpp \
	src/boot/hub/host_pool.hpp \
	src/boot/hub/hub.cpp \
	src/boot/hub/hub.hpp \
	src/boot/hub/inquest.cpp \
	src/boot/hub/inquest.hpp \
	src/boot/hub/link_report.cpp \
	src/boot/hub/link_report.hpp \
	src/boot/hub/rail_probes.cpp \
	src/boot/hub/roster.cpp \
	src/boot/hub/roster.hpp \
	src/boot/hub/round.cpp \
	src/boot/hub/round.hpp \
	src/boot/hub/selection.cpp \
	src/boot/hub/selection.hpp \
	src/boot/hub/switchboard.cpp \
	src/boot/hub/switchboard.hpp \
	src/boot/hub/vigil.cpp \
	src/boot/hub/vigil.hpp \
	src/boot/hub/waits.cpp \
	src/boot/hub/waits.hpp
HUB_LIBS = src/libhub.la $(EXPLAIN_LIBS)

slurmplugindir = $(libdir)/slurm
way_to_agent = "$(shell realpath -ms --relative-to='$1' '$(pkglibexecdir)/moor-agent')"

BUILT_SOURCES += src/boot/installation.hpp
CLEANFILES += src/boot/installation.hpp
src/boot/launch.lo: src/boot/installation.hpp
src/boot/installation.hpp: Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && printf 'constexpr const char* from_%s_to_agent = %s;\n' \
	    commands '$(call way_to_agent,$(bindir))' \
	    libraries '$(call way_to_agent,$(libdir))' \
	    plugins '$(call way_to_agent,$(slurmplugindir))' >$@ && \
	    printf 'constexpr const char* from_%s = "%s";\n' \
	    agent_to_mpiexec "$$(realpath -ms --relative-to='$(pkglibexecdir)' '$(bindir)/mpiexec')" \
	    commands_to_libraries "$$(realpath -ms --relative-to='$(bindir)' '$(libdir)')" >>$@

check_PROGRAMS += testsuite/unit/boot_test
TESTS += testsuite/unit/boot_test
testsuite_unit_boot_test_SOURCES = \
	testsuite/unit/boot/addresses.cpp \
	testsuite/unit/boot/cancellation.cpp \
	testsuite/unit/boot/casebook.cpp \
	testsuite/unit/boot/connection.cpp \
	testsuite/unit/boot/door.cpp \
	testsuite/unit/boot/handshake.cpp \
	testsuite/unit/boot/host_pool.cpp \
	testsuite/unit/boot/hub.cpp \
	testsuite/unit/boot/port_names.cpp \
	testsuite/unit/boot/waits.cpp
testsuite_unit_boot_test_LDADD = $(HUB_LIBS) $(BOOT_LIBS) $(PLAN_LIBS) $(BASE_LIBS) $(UNIT_LIBS)
