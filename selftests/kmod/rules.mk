# SPDX-License-Identifier: GPL-2.0
# The module's kselftests. They use the kernel ABI and libipt, and nothing of libptmod.

KSELFTEST_SRCS := $(wildcard selftests/kmod/*_kselftest.c)
KMOD_PROGRAM_SRCS := $(KSELFTEST_SRCS) $(patsubst %,selftests/kmod/%.c,overhead reload shutdown stress)
KMOD_SUPPORT_OBJS := $(patsubst %,$(B)/%.o,$(basename $(wildcard selftests/kmod/support/*.[cS])))
KMOD_PROGRAMS := $(patsubst %.c,$(B)/%,$(KMOD_PROGRAM_SRCS))
KSELFTEST_DIR := $(B)/selftests/kmod/include
KSELFTEST_CFLAGS = $(BASE_CFLAGS) -I. -isystem $(KSELFTEST_DIR) -O1 -g

$(KSELFTEST_DIR)/kselftest_harness.h:
	@mkdir -p $(@D)
	$(Q)folder=$$(userspace/ptmod-vm/setup kselftest) && cp "$$folder"/kselftest*.h $(@D)

$(B)/selftests/kmod/support/%.o: selftests/kmod/support/%.c
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)$(CC) $(KSELFTEST_CFLAGS) -O2 -MMD -MP -c -o $@ $<

$(B)/selftests/kmod/support/%.o: selftests/kmod/support/%.S
	@mkdir -p $(@D)
	$(Q)$(CC) -c -o $@ $<

$(KMOD_PROGRAMS): $(B)/%: %.c $(KMOD_SUPPORT_OBJS) $(KSELFTEST_DIR)/kselftest_harness.h
	$(call say,CC,$<)
	$(Q)$(CC) $(KSELFTEST_CFLAGS) -MMD -MP -MF $@.d -fPIE -pie -o $@ $< $(KMOD_SUPPORT_OBJS) -lipt

$(B)/selftests/kmod/compat: selftests/kmod/compat.c uapi/ptmod.h
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)$(CC) $(WARNINGS) -I. -idirafter /usr/include/x86_64-linux-gnu -O1 -m32 -static \
		-ffreestanding -nostdlib -fno-pie -fno-stack-protector -o $@ $<

$(B)/selftests/kmod/forbid_perf: selftests/kmod/forbid_perf.c
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)$(CC) $(BASE_CFLAGS) -I. -O1 -o $@ $< -lbpf

ifneq ($(call chosen,$(wildcard selftests/kmod/*.sh)),)
test-programs: $(KMOD_PROGRAMS) $(B)/selftests/kmod/compat $(B)/selftests/kmod/forbid_perf
endif

$(B)/lint/selftests/kmod/%: TIDY_FLAGS += -isystem $(KSELFTEST_DIR)
$(KSELFTEST_SRCS:%=$(B)/lint/%.tidy): $(KSELFTEST_DIR)/kselftest_harness.h

-include $(KMOD_SUPPORT_OBJS:.o=.d) $(KMOD_PROGRAMS:=.d)
