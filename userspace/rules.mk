# SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause

TOOL_SRCS := $(sort $(wildcard userspace/*.c userspace/*/*.c))
TOOL_OBJS := $(TOOL_SRCS:%.c=$(B)/%.o)

CC_OBJS := $(filter $(B)/userspace/cc/%,$(TOOL_OBJS))

all: $(B)/ptdump $(B)/ptmod-cc

# The tool sees the public headers alone.
$(B)/userspace/%.o: userspace/%.c
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)$(CC) $(BASE_CFLAGS) $(PUBLIC_INCLUDES) -Iuserspace -ffunction-sections $(CPPFLAGS) $(CFLAGS) \
		-MMD -MP -c -o $@ $<

$(B)/userspace/cc/fallback.o: userspace/cc/fallback.s

$(B)/ptdump: $(filter-out $(CC_OBJS),$(TOOL_OBJS)) $(B)/libptmod.a
$(B)/ptmod-cc: $(CC_OBJS) $(B)/libptmod.a
$(B)/ptdump $(B)/ptmod-cc:
	$(call say,LD,$@)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--gc-sections -o $@ $^ $(LIBS)

-include $(TOOL_OBJS:.o=.d)
