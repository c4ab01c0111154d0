
bin_PROGRAMS += src/cmd/moorctl
src_cmd_moorctl_SOURCES = \
	src/cmd/moorctl.cpp \
	src/cmd/moorctl_doctor.cpp \
	src/cmd/moorctl_doctor.hpp \
	src/cmd/moorctl_explain.cpp \
	src/cmd/moorctl_explain.hpp \
	src/cmd/moorctl_options.cpp \
	src/cmd/moorctl_options.hpp \
	src/cmd/moorctl_run.cpp \
	src/cmd/moorctl_run.hpp \
	src/cmd/moorctl_settings.cpp \
	src/cmd/moorctl_settings.hpp \
	src/cmd/moorctl_status.cpp \
	src/cmd/moorctl_status.hpp
src_cmd_moorctl_LDADD = $(DOCTOR_LIBS) $(AGENT_LIBS) $(HUB_LIBS) $(BOOT_LIBS) $(PLAN_LIBS) $(BASE_LIBS)
$(src_cmd_moorctl_OBJECTS): | src/boot/installation.hpp

SUITES += testsuite/moorctl.suite
EXTRA_DIST += testsuite/moorctl

pkglibexec_PROGRAMS = src/cmd/moor-agent
src_cmd_moor_agent_SOURCES = src/cmd/agent_main.cpp
src_cmd_moor_agent_LDADD = src/liblaunch.la $(AGENT_LIBS) $(HUB_LIBS) $(BOOT_LIBS) $(PLAN_LIBS) $(LEAN_LIBS)

bin_PROGRAMS += src/cmd/mpiexec
src_cmd_mpiexec_SOURCES = src/cmd/mpiexec.cpp
src_cmd_mpiexec_LDADD = $(LAUNCH_LIBS) $(BOOT_LIBS) $(PLAN_LIBS) $(LEAN_LIBS)

SUITES += testsuite/mpiexec.suite
EXTRA_DIST += testsuite/mpiexec

INSTALL_HOOKS += install-mpirun
UNINSTALL_HOOKS += uninstall-mpirun
.PHONY: install-mpirun uninstall-mpirun
install-mpirun:
	cd '$(DESTDIR)$(bindir)' && $(LN_S) -f mpiexec mpirun
uninstall-mpirun:
	rm -f '$(DESTDIR)$(bindir)/mpirun'
