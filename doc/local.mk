dist_doc_DATA = $(wildcard $(srcdir)/doc/*.md) doc/sweep.svg
MANUAL_PAGES = doc/man/moorctl.1 doc/man/mpicc.1 doc/man/mpiexec.1 doc/man/spank_moor.8
EXTRA_DIST += $(MANUAL_PAGES:=.in) doc/man/fill.awk doc/write-settings
CLEANFILES += $(MANUAL_PAGES)

if MANUAL
man1_MANS = doc/man/moorctl.1 doc/man/mpicc.1 doc/man/mpiexec.1
man8_MANS = doc/man/spank_moor.8
endif

$(MANUAL_PAGES): %: %.in doc/man/fill.awk src/cmd/moorctl$(EXEEXT) src/cmd/mpicc src/cmd/mpiexec$(EXEEXT)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && PATH="$$PWD/src/cmd:$$PATH" $(AWK) -f $(srcdir)/doc/man/fill.awk \
	    -v version='$(VERSION)' -v docdir='$(docdir)' -v plugindir='$(slurmplugindir)' $< >$@.new && mv $@.new $@
