# Builds as Makefile does, but compiles each target's sources one folder at a time. Most of the compiler's
# time goes on the C++ library's headers, so a first build is several times quicker, and a small change slower.
# contrib/build makes this a build folder's GNUmakefile, which make prefers to Makefile.

JOINED := $(shell sed -n 's/^am_\([a-z_]*\)_OBJECTS =.*/\1/p' Makefile)

# g++ takes the included sources for headers, and clang knows no such warning.
UNIT_FLAGS = $(if $(findstring clang,$(CXX)),,-Wno-subobject-linkage)

sources_of = $(filter %.cpp,$($1_SOURCES) $(nodist_$1_SOURCES))
folders_of = $(sort $(dir $(call sources_of,$1)))
unit_of = unity/$1/$(subst /,-,$(2:/=))
objects_of = $(foreach folder,$(call folders_of,$1),$(call unit_of,$1,$(folder)).lo)

$(foreach target,$(JOINED),$(eval override $(target)_OBJECTS = $$(call objects_of,$(target))))

include Makefile

# $(call unit_rules,TARGET,FOLDER)
define unit_rules
$(call unit_of,$1,$2).lo: private AM_CPPFLAGS := $$(or $$($1_CPPFLAGS),$$(AM_CPPFLAGS))
$(call unit_of,$1,$2).lo: private AM_CXXFLAGS := $$(or $$($1_CXXFLAGS),$$(AM_CXXFLAGS)) $$(UNIT_FLAGS)
$(call unit_of,$1,$2).lo: $(call unit_of,$1,$2).cpp
$(call unit_of,$1,$2).cpp: Makefile
	@mkdir -p $$(@D)/$(DEPDIR)
	@printf '#include "%s"\n' $(foreach file,$(call sources_of,$1),$(if $(filter $2,$(dir $(file))),$(file))) >$$@.new
	@cmp -s $$@.new $$@ || cp $$@.new $$@
endef

$(foreach target,$(JOINED),$(foreach folder,$(call folders_of,$(target)),\
    $(eval $(call unit_rules,$(target),$(folder)))))

-include $(wildcard unity/*/$(DEPDIR)/*.Plo)
