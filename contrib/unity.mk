# The unity build: each target compiles the sources of one folder, with its subfolders, as one unit.
# The compiler then inlines across a folder's files, and parses the C++ library's headers far less often.
#
# Automake writes all variables before any rule, so the objects that it has listed can still be replaced here.

UNITY_TARGETS := $(patsubst am_%_OBJECTS,%,$(filter am_%_OBJECTS,$(.VARIABLES)))

# $(call unit_of,TARGET,SOURCE) is unity/src_liblink_la/src-link for src/link/shm/cma.cpp.
unit_of = unity/$1/$(word 1,$(subst /, ,$2))-$(word 2,$(subst /, ,$2))
sources_of = $(filter %.cpp,$($1_SOURCES) $(nodist_$1_SOURCES))
units_of = $(sort $(foreach source,$(call sources_of,$1),$(call unit_of,$1,$(source))))
UNITS := $(foreach target,$(UNITY_TARGETS),$(call units_of,$(target)))

# g++ takes the included sources for headers, and clang knows no such warning.
UNIT_FLAGS = $(if $(findstring clang,$(CXX)),,-Wno-subobject-linkage)

use_units = $(eval $1_OBJECTS := $(addsuffix .lo,$(call units_of,$1))) \
	$(eval unity/$1/%.lo: private AM_CPPFLAGS := $$(or $$($1_CPPFLAGS),$$(AM_CPPFLAGS))) \
	$(eval unity/$1/%.lo: private AM_CXXFLAGS := $$(or $$($1_CXXFLAGS),$$(AM_CXXFLAGS)) $$(UNIT_FLAGS)) \
	$(foreach source,$(call sources_of,$1),$(eval $(call unit_of,$1,$(source)).cpp: MEMBERS += $(source)))
UNITY_SETUP := $(foreach target,$(UNITY_TARGETS),$(call use_units,$(target)))

# A unit keeps its time stamp unless its list of sources changes.
$(addsuffix .cpp,$(UNITS)): Makefile
	@$(MKDIR_P) $(@D)/$(DEPDIR)
	@printf '#include "%s"\n' $(MEMBERS) >$@.new
	@cmp -s $@.new $@ || cp $@.new $@

$(addsuffix .lo,$(UNITS)): %.lo: %.cpp

-include $(wildcard unity/*/$(DEPDIR)/*.Plo)

mostlyclean-local:
	rm -rf unity
