# SPDX-License-Identifier: GPL-2.0
# Line coverage of lib/ and userspace/ under the tests, those in the machine too. clang's format is
# one file for each process, where gcov's is one for each source, which the machine is slow to write.

COVERAGE := $(abspath $(B))/coverage
COVERAGE_CFLAGS := -O1 -g -fprofile-instr-generate=$(COVERAGE)/profiles/%h-%p-%m.profraw \
	-fcoverage-mapping

COVERAGE_MAKE = PTMOD_PROFILES=$(COVERAGE)/profiles $(MAKE) --no-print-directory B=$(B)/coverage \
	CC=clang WERROR= CFLAGS='$(COVERAGE_CFLAGS)' OBJCOPY='objcopy -W __llvm_profile_filename'

# Commands that only slow tests run.
COVERAGE_SLOW := record_check_full record_command_full kvm_stat_full

# The sanitizers have builds of their own, and installing tests no line.
coverage:
	$(Q)rm -rf $(COVERAGE)/profiles && mkdir -p -m 777 $(COVERAGE)/profiles
	$(Q)status=0; $(COVERAGE_MAKE) T='$(T) no:fuzz/ no:install/' test || status=$$?; \
	$(if $(T),,$(COVERAGE_MAKE) T='$(COVERAGE_SLOW)' test-full || status=$$?;) \
	scripts/coverage-report $(COVERAGE) && exit $$status

.PHONY: coverage
