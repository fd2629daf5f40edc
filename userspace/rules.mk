# SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause

TOOL_SRCS := $(sort $(shell find userspace/ptdump userspace/ptmod-cc userspace/ptmod-afl -name '*.c'))
TOOL_OBJS := $(TOOL_SRCS:%.c=$(B)/%.o)

CC_OBJS := $(filter $(B)/userspace/ptmod-cc/%,$(TOOL_OBJS))
AFL_OBJS := $(filter $(B)/userspace/ptmod-afl/%,$(TOOL_OBJS))
# The archive hides its copy of lib/util, so the tools have their own.
UTIL_OBJS := $(filter-out %/version.o,$(filter $(B)/lib/util/%,$(LIB_OBJS)))

all: $(B)/ptdump $(B)/ptmod-cc $(B)/ptmod-afl

# The tools see the public headers, and of the rest only lib/util and the parser of perf's records.
$(B)/userspace/%.o: userspace/%.c
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)$(CC) $(BASE_CFLAGS) $(PUBLIC_INCLUDES) -Ilib -Iuserspace/ptdump -ffunction-sections \
		$(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(B)/userspace/ptmod-cc/fallback.o: userspace/ptmod-cc/fallback.s
$(B)/userspace/ptmod-afl/server.o: userspace/ptmod-afl/server_loop.s

$(B)/ptdump: $(filter-out $(CC_OBJS) $(AFL_OBJS),$(TOOL_OBJS)) $(B)/libptmod.a $(UTIL_OBJS)
$(B)/ptdump: $(B)/lib/sideband/perf_record.o
$(B)/ptmod-cc: $(CC_OBJS) $(B)/libptmod.a $(UTIL_OBJS)
$(B)/ptmod-afl: $(AFL_OBJS) $(B)/userspace/ptdump/cli/option_values.o $(B)/libptmod.a $(UTIL_OBJS)
$(B)/ptdump $(B)/ptmod-cc $(B)/ptmod-afl:
	$(call say,LD,$@)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--gc-sections -o $@ $^ $(LIBS)

-include $(TOOL_OBJS:.o=.d)
