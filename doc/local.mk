# The manual is installed with its subdirectories, so that its links work.
userdocdir = $(docdir)/user
admindocdir = $(docdir)/admin
referencedocdir = $(docdir)/reference
internalsdocdir = $(docdir)/internals
dist_doc_DATA = $(wildcard $(srcdir)/doc/*.md) doc/sweep.svg
dist_userdoc_DATA = $(wildcard $(srcdir)/doc/user/*.md)
dist_admindoc_DATA = $(wildcard $(srcdir)/doc/admin/*.md)
dist_referencedoc_DATA = $(wildcard $(srcdir)/doc/reference/*.md)
dist_internalsdoc_DATA = $(wildcard $(srcdir)/doc/internals/*.md)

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
