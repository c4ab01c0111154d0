EXTRA_DIST += plugins/exports.map
.PHONY: slurm-plugins install-slurm-plugins uninstall-slurm-plugins

if SLURM
noinst_LTLIBRARIES += plugins/libcommon.la
plugins_libcommon_la_SOURCES = \
	plugins/common/srun.cpp \
	plugins/common/srun.hpp \
	plugins/common/task.cpp \
	plugins/common/task.hpp

# Slurm's own functions are left for the process that loads the plugin to supply.
PLUGIN_LIBS = plugins/libcommon.la $(RPC_LIBS) $(LEAN_LIBS)
PLUGIN_LINK_FLAGS = $(AM_LDFLAGS) -module -avoid-version -rpath $(slurmplugindir) \
	-Wl,--version-script=$(srcdir)/plugins/exports.map

SLURM_PLUGINS = plugins/spank_moor.la plugins/mpi_moor.la
noinst_LTLIBRARIES += $(SLURM_PLUGINS)

plugins_spank_moor_la_SOURCES = \
	plugins/spank/as_root.cpp \
	plugins/spank/as_root.hpp \
	plugins/spank/options.cpp \
	plugins/spank/options.hpp \
	plugins/spank/spank_api.hpp \
	plugins/spank/spank_moor.cpp
plugins_spank_moor_la_LIBADD = $(PLUGIN_LIBS)
plugins_spank_moor_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)

plugins_mpi_moor_la_SOURCES = plugins/mpi/mpi_moor.cpp
plugins_mpi_moor_la_LIBADD = $(PLUGIN_LIBS)
plugins_mpi_moor_la_LDFLAGS = $(PLUGIN_LINK_FLAGS)

# For a new release of Slurm, these build and install the plugins and nothing else. Automake's own rule would
# install the libraries first, and only its own targets make the generated headers.
slurm-plugins: $(BUILT_SOURCES)
	$(MAKE) $(AM_MAKEFLAGS) $(SLURM_PLUGINS)
install-slurm-plugins: slurm-plugins
	$(MKDIR_P) '$(DESTDIR)$(slurmplugindir)'
	$(INSTALL_PROGRAM) $(SLURM_PLUGINS:plugins/%.la=plugins/.libs/%.so) '$(DESTDIR)$(slurmplugindir)'
uninstall-slurm-plugins:
	$(call remove_from,$(slurmplugindir),$(SLURM_PLUGINS:plugins/%.la=%.so))

INSTALL_HOOKS += install-slurm-plugins
UNINSTALL_HOOKS += uninstall-slurm-plugins
endif
