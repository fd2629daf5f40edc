# SPDX-License-Identifier: GPL-2.0
# The programs of the tests of PTWRITE data, each built in several ways.

DATA := $(B)/selftests/data
DATA_FLAGS := -D_GNU_SOURCE -Wall -Wextra -Werror -g -pthread $(PUBLIC_INCLUDES)
LOG_HEADER := lib/include/ptmod/log.h

LOGGERS := $(addprefix $(DATA)/logger-,gcc stripped clang c++ fixed emulate)
$(DATA)/logger-gcc: HOW := gcc -O2
$(DATA)/logger-stripped: HOW := gcc -O2 -flto -ffunction-sections -fdata-sections -Wl,--gc-sections -s
$(DATA)/logger-clang: HOW := clang -O2
$(DATA)/logger-c++: HOW := g++ -O2 -x c++
$(DATA)/logger-emulate: HOW := clang -O1 -DPTLOG_EMULATE
$(DATA)/logger-fixed: HOW := gcc -O0 -fno-pie -no-pie

$(LOGGERS): selftests/data/logger.c $(DATA)/liblogger.so $(LOG_HEADER)
	$(call say,CC,$@)
	$(Q)$(HOW) $(DATA_FLAGS) -o $@ $< -L$(DATA) -llogger -Wl,-rpath,'$$ORIGIN'

# With no libraries to copy, its recordings are quick to make.
$(DATA)/logger-static: selftests/data/logger.c selftests/data/liblogger.c $(LOG_HEADER)
	$(call say,CC,$@)
	@mkdir -p $(@D)
	$(Q)gcc -O2 -static $(DATA_FLAGS) -o $@ $(filter %.c,$^)

$(DATA)/liblogger.so: selftests/data/liblogger.c $(LOG_HEADER)
	@mkdir -p $(@D)
	$(Q)gcc -O2 -shared -fPIC $(DATA_FLAGS) -o $@ $<

$(DATA)/module/log_test.ko: $(wildcard selftests/data/module/*) $(LOG_HEADER)
	$(call say,KBUILD,$@)
	$(Q)rm -rf $(@D)
	$(Q)userspace/ptmod-vm/setup module 6.1 selftests/data/module $(@D) \
		KCFLAGS=-I$(abspath lib/include) >/dev/null

REFERENCES := $(addprefix $(DATA)/refs-,gcc gcc-O0 clang c++ pic)
WRAPPED := $(REFERENCES) $(DATA)/sharing $(DATA)/wanderer
$(DATA)/sharing $(DATA)/wanderer: HOW := $(B)/ptmod-cc gcc -O2 -static
$(DATA)/refs-gcc: HOW := $(B)/ptmod-cc gcc -O2
$(DATA)/refs-gcc-O0: HOW := $(B)/ptmod-cc gcc -O0 -fno-pie -no-pie -fstack-protector-all
$(DATA)/refs-clang: HOW := $(B)/ptmod-cc clang -O2
$(DATA)/refs-c++: HOW := $(B)/ptmod-cc g++ -O3 -flto -x c++
$(DATA)/refs-pic: HOW := $(B)/ptmod-cc gcc -Os -fPIC -pipe -fcf-protection
$(DATA)/refs-plain $(DATA)/log_cost: HOW := gcc -O2
$(DATA)/sharing-plain: HOW := gcc -O2 -static

$(REFERENCES) $(DATA)/refs-plain: selftests/data/references.c
$(DATA)/sharing $(DATA)/wanderer $(DATA)/log_cost: $(DATA)/%: selftests/data/%.c
$(DATA)/sharing-plain: selftests/data/sharing.c
$(DATA)/log_cost: $(LOG_HEADER)

# ptmod-cc is linked anew with any change to the library, but only these parts change its output.
$(WRAPPED): $(wildcard userspace/ptmod-cc/* lib/x86/instrument.c lib/x86/mem_op.c) | $(B)/ptmod-cc

$(WRAPPED) $(DATA)/refs-plain $(DATA)/sharing-plain $(DATA)/log_cost:
	$(call say,CC,$@)
	@mkdir -p $(@D)
	$(Q)$(HOW) $(DATA_FLAGS) -o $@ $(filter selftests/%.c,$^)

AWKWARD := $(addprefix $(DATA)/awkward,-fixed -0.so -1.so) $(DATA)/awkward
$(DATA)/awkward $(DATA)/awkward-fixed: selftests/data/awkward.cc
	$(call say,CXX,$@)
	@mkdir -p $(@D)
	$(Q)g++ -O2 $(if $(filter %-fixed,$@),-fno-pie -no-pie,-static-libstdc++) $(DATA_FLAGS) -o $@ $<

# Two libraries that differ in one byte of code.
$(DATA)/awkward-%.so:
	@mkdir -p $(@D)
	$(Q)echo 'int which(void) { return 1$*; }' | gcc -O2 -shared -fPIC -o $@ -x c -

ifneq ($(call chosen,$(wildcard selftests/data/relocate*.sh)),)
test-programs: $(AWKWARD) $(DATA)/sharing-plain $(DATA)/refs-plain
endif
ifneq ($(call chosen,$(wildcard selftests/data/log*.sh)),)
test-programs: $(LOGGERS) $(DATA)/logger-static $(DATA)/log_cost $(DATA)/refs-gcc \
	$(DATA)/module/log_test.ko
endif
ifneq ($(call chosen,$(wildcard selftests/data/mem*.sh selftests/data/cc*.sh)),)
test-programs: $(WRAPPED) $(DATA)/refs-plain
endif

# The header loops over arguments with macros, which checkpatch takes for functions.
$(B)/lint/$(LOG_HEADER).checkpatch: CHECKPATCH_USER += $(addprefix --ignore=,MACRO_ARG_UNUSED \
	TRAILING_SEMICOLON MULTISTATEMENT_MACRO_USE_DO_WHILE SINGLE_STATEMENT_DO_WHILE_MACRO)
