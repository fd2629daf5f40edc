# SPDX-License-Identifier: GPL-2.0
# The library again, by clang: in build/asan for the fuzzers, in build/tsan for the worker pool.

FUZZ_SRCS := $(wildcard selftests/fuzz/*_fuzz.c)
FUZZ_SHARED_OBJS := $(patsubst %.c,$(B)/%.o,\
	$(filter-out %_fuzz.c %_tool.c,$(wildcard selftests/fuzz/*.c)))
FUZZ_OBJS := $(FUZZ_SRCS:%.c=$(B)/%.o) $(FUZZ_SHARED_OBJS)

$(FUZZ_OBJS): $(B)/%.o: %.c
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(Q)$(CC) $(TEST_CFLAGS) -MMD -MP -c -o $@ $<

$(FUZZ_SRCS:%.c=$(B)/%): %: %.o $(FUZZ_SHARED_OBJS) $(B)/selftests/libtest.a
	$(call say,LD,$@)
	$(Q)$(CC) $(CFLAGS) -fsanitize=fuzzer -Wl,--wrap=mmap,--wrap=munmap -o $@ $^ $(LIBS)

# $(call sanitized,FOLDER,SANITIZERS,PROGRAMS)
sanitized = $(MAKE) --no-print-directory B=$(B)/$(1) CC=clang LDFLAGS= \
	CFLAGS='-O1 -gline-tables-only -fsanitize=$(strip $(2)) -fno-sanitize-recover=all' \
	$(addprefix $(B)/$(1)/,$(3))

ASAN := address,undefined,fuzzer-no-link

fuzzers:
	$(Q)+$(call sanitized,asan,$(ASAN),$(FUZZ_SRCS:.c=))

tsan-programs:
	$(Q)+$(call sanitized,tsan,thread,ptdump)

ifneq ($(GOAL),bench)
test-programs: $(if $(call chosen,selftests/fuzz/fuzz_test.sh),fuzzers)
test-programs: $(if $(call chosen,$(wildcard selftests/fuzz/races_*)),tsan-programs)
endif

fuzz:
	$(Q)$(MAKE) --no-print-directory $(PARALLEL) T=fuzz_test test-programs
	$(Q)PTMOD_BUILD=$(abspath $(B)) selftests/fuzz/campaign $(or $(SECONDS),600) $(T)

.PHONY: fuzz fuzzers tsan-programs
-include $(FUZZ_OBJS:.o=.d)
