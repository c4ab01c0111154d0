# One non-recursive build. Each folder lists its own files in its local.mk.

ACLOCAL_AMFLAGS = -I .autotools

AM_CPPFLAGS = $(INCLUDE_FLAGS) $(PRECOMPILED_FLAGS)
INCLUDE_FLAGS = -I$(srcdir)/src -I$(srcdir) -I$(builddir) $(FMT_CFLAGS) \
	$(patsubst -I%,-isystem %,$(filter-out -I/usr/include, \
	    $(PMIX_CFLAGS) $(FABRIC_CFLAGS) $(VERBS_CFLAGS) $(HWLOC_CFLAGS) $(NETLINK_CFLAGS) $(JSON_CFLAGS) \
	    $(NETTLE_CFLAGS) $(SLURM_CFLAGS)))
AM_CXXFLAGS = $(WARNING_FLAGS) $(SANITIZER_FLAGS) -pthread -fvisibility=hidden -fvisibility-inlines-hidden \
	-ffunction-sections -fdata-sections
AM_LDFLAGS = -Wl,--as-needed -Wl,--gc-sections

bin_PROGRAMS =
bin_SCRIPTS =
check_LTLIBRARIES =
check_PROGRAMS =
lib_LTLIBRARIES =
noinst_LTLIBRARIES =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = README.md .clang-format .clang-tidy .flake8
SUITES =
TESTS =

# Targets that folders hang on `make install` and `make uninstall`, for links.
INSTALL_HOOKS =
UNINSTALL_HOOKS =

# $(call remove_from,installed folder,names)
remove_from = rm -f $(foreach name,$2,'$(DESTDIR)$1/$(name)')

# Per-target preprocessor flags, which contrib/lint needs too.
LINT_CPPFLAGS = $(DEFS)

include src/local.mk
include mpi/local.mk
include plugins/local.mk
include doc/local.mk
include contrib/local.mk
include testsuite/local.mk

if PRECOMPILE
# The header serves only compilations with the same flags, so programs get libtool's too.
PRECOMPILED_FLAGS = -fPIC -DPIC -include precompiled.hpp
PRECOMPILED_HEADERS_LIST = algorithm array atomic chrono cstring deque functional map memory mutex optional \
	set span stdexcept string unordered_map variant vector fmt/core.h
BUILT_SOURCES += precompiled.hpp.gch
CLEANFILES += precompiled.hpp precompiled.hpp.gch
precompiled.hpp.gch: config.status
	$(AM_V_GEN)printf '#include <%s>\n' $(PRECOMPILED_HEADERS_LIST) >precompiled.hpp && \
	    $(CXX) $(DEFS) $(INCLUDE_FLAGS) $(CPPFLAGS) $(AM_CXXFLAGS) $(CXXFLAGS) -fPIC -DPIC \
	    -x c++-header precompiled.hpp -o $@
endif

# After all targets and flags.
if UNITY_BUILD
include contrib/unity.mk
endif

# An installed .la file would make programs that link with libtool need our own dependencies, and the
# prefix as it was configured. Without one, libtool cannot uninstall.
LIBRARY_NAMES = $(foreach name,libmpi.so.12 libmpifort.so.12 libmpi_abi.so.1,$(basename $(name)) $(name) $(name).0.0)
install-exec-hook: $(INSTALL_HOOKS)
	$(call remove_from,$(libdir),$(notdir $(lib_LTLIBRARIES)))
uninstall-hook: $(UNINSTALL_HOOKS)
	$(call remove_from,$(libdir),$(LIBRARY_NAMES))

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +

# The flags with which contrib/lint parses the sources.
.PHONY: lint-flags
lint-flags: $(BUILT_SOURCES)
	@printf '%q ' -I$(abspath $(srcdir)/src) -I$(abspath $(srcdir)) $(INCLUDE_FLAGS) $(LINT_CPPFLAGS) \
	    $(WARNING_FLAGS)
