
bin_PROGRAMS += src/cmd/moorctl
src_cmd_moorctl_SOURCES = \
	src/cmd/child_output.cpp \
	src/cmd/child_output.hpp \
	src/cmd/moorctl.cpp \
	src/cmd/moorctl_doctor.cpp \
	src/cmd/moorctl_doctor.hpp \
	src/cmd/moorctl_explain.cpp \
	src/cmd/moorctl_explain.hpp \
	src/cmd/moorctl_history.cpp \
	src/cmd/moorctl_history.hpp \
	src/cmd/moorctl_options.cpp \
	src/cmd/moorctl_options.hpp \
	src/cmd/moorctl_run.cpp \
	src/cmd/moorctl_run.hpp \
	src/cmd/moorctl_settings.cpp \
	src/cmd/moorctl_settings.hpp \
	src/cmd/moorctl_status.cpp \
	src/cmd/moorctl_status.hpp \
	src/cmd/status_format.cpp \
	src/cmd/status_format.hpp
src_cmd_moorctl_LDADD = src/libdoctor.la src/librma.la src/libcoll.la src/libruntime.la src/libclient.la $(DAEMON_LIBS) \
	$(ENGINE_LIBS) $(RPC_LIBS) $(BASE_LIBS)
$(src_cmd_moorctl_OBJECTS): | src/rpc/installation.hpp

SUITES += testsuite/moorctl.suite
EXTRA_DIST += testsuite/moorctl

pkglibexec_PROGRAMS = src/cmd/moor-agent
src_cmd_moor_agent_SOURCES = src/cmd/agent_kallsyms.cpp src/cmd/agent_main.cpp
src_cmd_moor_agent_LDADD = $(DAEMON_LIBS) $(RPC_LIBS) $(LEAN_LIBS)

bin_PROGRAMS += src/cmd/mpiexec
src_cmd_mpiexec_SOURCES = src/cmd/mpiexec.cpp
src_cmd_mpiexec_LDADD = $(DAEMON_LIBS) $(RPC_LIBS) $(LEAN_LIBS)

SUITES += testsuite/mpiexec.suite
EXTRA_DIST += testsuite/mpiexec

# Build systems try names in turn, and would take another MPI's wrapper for any that Moor lacks.
# Where a file system ignores case, mpiCC is mpicc.
INSTALL_HOOKS += install-other-names
UNINSTALL_HOOKS += uninstall-other-names
.PHONY: install-other-names uninstall-other-names
install-other-names:
	cd '$(DESTDIR)$(bindir)' && $(LN_S) -f mpiexec mpirun && $(LN_S) -f mpicxx mpic++ && \
	    { test mpiCC -ef mpicc || $(LN_S) -f mpicxx mpiCC; }
uninstall-other-names:
	rm -f $(addprefix '$(DESTDIR)$(bindir)'/,mpirun mpic++ mpiCC)
