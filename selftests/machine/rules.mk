# SPDX-License-Identifier: GPL-2.0
# The tests of the virtual PT machine.

test-programs: $(B)/ptlog

BARE_OBJS := $(patsubst %.c,$(B)/%.o,$(wildcard selftests/machine/bare/*.c))

$(BARE_OBJS): $(B)/%.o: %.c $(wildcard selftests/machine/bare/*.h) userspace/ptmod-vm/plugin/hardware.h
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)$(CC) $(BASE_CFLAGS) -I. -O2 -g -c -o $@ $<

$(B)/selftests/machine/libipt_tool: $(filter-out %/model.o,$(BARE_OBJS))
$(patsubst %.c,$(B)/%,$(wildcard selftests/machine/*_test.c)): \
	$(filter %/hardware.o %/model.o,$(BARE_OBJS))
