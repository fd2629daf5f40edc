# SPDX-License-Identifier: GPL-2.0
# Builds and runs the tests. A folder's own rules.mk adds prerequisites to test-programs.

JOBS ?= $(shell nproc)
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(JOBS))
TEST_DIRS := $(addprefix selftests/,lib cli data kmod machine fuzz bench zoo)
TEST_CFLAGS = $(BASE_CFLAGS) $(PRIVATE_INCLUDES) -Iselftests $(CPPFLAGS) $(CFLAGS)

TEST_SRCS := $(wildcard $(TEST_DIRS:=/*_test.c))
TEST_TOOL_SRCS := $(wildcard $(TEST_DIRS:=/*_tool.c))
TEST_SUPPORT_SRCS := $(filter-out %_test.c %_tool.c,$(wildcard selftests/lib/*.c))
TEST_OBJS := $(patsubst %.c,$(B)/%.o,$(TEST_SRCS) $(TEST_TOOL_SRCS) $(TEST_SUPPORT_SRCS))

# Those of the paths that T selects.
holding = $(foreach path,$(1),$(if $(strip $(foreach word,$(2),$(findstring $(word),$(path)))),$(path)))
chosen = $(filter-out $(call holding,$(1),$(patsubst no:%,%,$(filter no:%,$(T)))),\
	$(if $(filter-out no:%,$(T)),$(call holding,$(1),$(T)),$(1)))

WORKLOAD_NAMES := $(basename $(notdir $(wildcard selftests/workloads/*.[cS])))
WORKLOADS := $(addprefix $(B)/selftests/workloads/,\
	$(filter-out lib%,$(WORKLOAD_NAMES)) $(addsuffix .so,$(filter lib%,$(WORKLOAD_NAMES))))

$(TEST_OBJS): $(B)/%.o: %.c
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)$(CC) $(TEST_CFLAGS) -MMD -MP -c -o $@ $<

# The library with its internal names visible, and the code that tests share.
$(B)/selftests/libtest.a: $(TEST_SUPPORT_SRCS:%.c=$(B)/%.o) $(LIB_OBJS)
	@mkdir -p $(@D)
	$(Q)rm -f $@ && $(AR) qcsT $@ $^

$(patsubst %.c,$(B)/%,$(TEST_SRCS) $(TEST_TOOL_SRCS)): %: %.o $(B)/selftests/libtest.a
	$(call say,LD,$@)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(LIBS) $(LDLIBS) \
		-Wl,--as-needed -lcmocka

# Tests depend on a workload's exact code, so the user's CC and CFLAGS stay out. It names its own
# flags in a comment: "cflags: ...".
define build_workload
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)gcc $(BASE_CFLAGS) $(PUBLIC_INCLUDES) -I. -O2 -g -MMD -MP -MF $@.d $(1) -o $@ $< \
		$(shell sed -n 's@^[/ ][/*] cflags: \([^*]*\).*@\1@p' $<)
endef

$(B)/selftests/workloads/%: selftests/workloads/%.c
	$(call build_workload)

$(B)/selftests/workloads/%: selftests/workloads/%.S
	$(call build_workload)

$(B)/selftests/workloads/%.so: selftests/workloads/%.c
	$(call build_workload,-shared -fPIC)

test-programs: all $(WORKLOADS) $(patsubst %.c,$(B)/%,$(call chosen,$(TEST_SRCS)) $(TEST_TOOL_SRCS))

test: SUITE :=
test-full: SUITE := --full
bench: SUITE := --bench
test test-full bench:
	$(Q)$(MAKE) --no-print-directory $(PARALLEL) GOAL=$@ test-programs
	$(Q)PTMOD_BUILD=$(abspath $(B)) selftests/run $(SUITE) -j $(JOBS) \
		$(if $(filter 1,$(HOST)),--host) $(if $(V),-v) $(T)

.PHONY: test test-full bench test-programs
-include $(TEST_OBJS:.o=.d) $(WORKLOADS:=.d)
