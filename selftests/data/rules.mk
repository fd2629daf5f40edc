# SPDX-License-Identifier: GPL-2.0
# The programs of the tests of PTWRITE data, each built in several ways.

DATA := $(B)/selftests/data
DATA_FLAGS := -D_GNU_SOURCE -Wall -Wextra -Werror -g -pthread $(PUBLIC_INCLUDES)
LOG_HEADER := lib/include/ptmod/log.h

LOGGERS := $(addprefix $(DATA)/logger-,gcc stripped clang c++ fixed)
$(DATA)/logger-gcc: HOW := gcc -O2
$(DATA)/logger-stripped: HOW := gcc -O2 -flto -ffunction-sections -fdata-sections -Wl,--gc-sections -s
$(DATA)/logger-clang: HOW := clang -O2
$(DATA)/logger-c++: HOW := g++ -O2 -x c++
$(DATA)/logger-fixed: HOW := gcc -O0 -fno-pie -no-pie

$(LOGGERS): selftests/data/logger.c $(DATA)/liblogger.so $(LOG_HEADER)
	$(call say,CC,$@)
	$(Q)$(HOW) $(DATA_FLAGS) -o $@ $< -L$(DATA) -llogger -Wl,-rpath,'$$ORIGIN'

$(DATA)/liblogger.so: selftests/data/liblogger.c $(LOG_HEADER)
	@mkdir -p $(@D)
	$(Q)gcc -O2 -shared -fPIC $(DATA_FLAGS) -o $@ $<

$(DATA)/module/log_test.ko: $(wildcard selftests/data/module/*) $(LOG_HEADER)
	$(call say,KBUILD,$@)
	$(Q)rm -rf $(@D)
	$(Q)selftests/machine/setup module 6.1 selftests/data/module $(@D) \
		KCFLAGS=-I$(abspath lib/include) >/dev/null

ifneq ($(call chosen,$(wildcard selftests/data/log*.sh)),)
test-programs: $(LOGGERS) $(DATA)/module/log_test.ko
endif

# The header loops over arguments with macros, which checkpatch takes for functions.
$(B)/lint/$(LOG_HEADER).checkpatch: CHECKPATCH_USER += $(addprefix --ignore=,MACRO_ARG_UNUSED \
	TRAILING_SEMICOLON MULTISTATEMENT_MACRO_USE_DO_WHILE SINGLE_STATEMENT_DO_WHILE_MACRO)
