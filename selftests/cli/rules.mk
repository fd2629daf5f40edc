# SPDX-License-Identifier: GPL-2.0

$(B)/selftests/workloads/exceptions: selftests/workloads/exceptions.cc selftests/workloads/truth.h
	$(call say,CXX,$<)
	@mkdir -p $(@D)
	$(Q)$(CXX) -Wall -Wextra -Werror -O2 -g -rdynamic -fno-reorder-blocks-and-partition -o $@ $<

test-programs: $(B)/selftests/workloads/exceptions

$(B)/selftests/cli/ptdump-blind: selftests/cli/blind.c $(filter-out $(CC_OBJS) $(AFL_OBJS),$(TOOL_OBJS)) $(LIB_OBJS)
	$(call say,LD,$@)
	@mkdir -p $(@D)
	$(Q)$(CC) $(TEST_CFLAGS) $(LDFLAGS) -Wl,--wrap=image_resolve -o $@ $^ $(LIBS)

test-programs: $(B)/selftests/cli/ptdump-blind
