# What a site copies into its own configuration, with this installation's paths filled in.
pkgdata_DATA = contrib/site/modulefile contrib/site/plugstack.conf
contrib/site/%: contrib/site/%.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed $(foreach name,VERSION prefix bindir libdir mandir slurmplugindir, \
	    -e 's|@$(name)[@]|$($(name))|g') $< >$@
CLEANFILES += $(pkgdata_DATA)

examplesdir = $(docdir)/examples
dist_examples_DATA = \
	contrib/examples/hybrid.sbatch \
	contrib/examples/mpich-binary.sbatch \
	contrib/examples/pi.c \
	contrib/examples/pi.sbatch

EXTRA_DIST += \
	contrib/bench/bare.c \
	contrib/bench/compare \
	contrib/bench/count \
	contrib/bench/counts \
	contrib/bench/gpu \
	contrib/bench/gpubench.c \
	contrib/bench/hello.c \
	contrib/bench/load_libfabric.c \
	contrib/bench/mpibench \
	contrib/bench/peers.py \
	contrib/bench/programs.py \
	contrib/bench/rails \
	contrib/bench/startup \
	contrib/bench/with-standby \
	contrib/build \
	contrib/debian \
	contrib/demo \
	contrib/guest-site \
	contrib/guests \
	contrib/install-packages \
	contrib/lab \
	contrib/lay-over \
	contrib/lint \
	contrib/make-debs \
	contrib/moor-mpi.spec \
	contrib/offline \
	contrib/site/modulefile.in \
	contrib/site/plugstack.conf.in \
	contrib/test \
	contrib/unpack-debian \
	contrib/with-slurm
