# SPDX-License-Identifier: GPL-2.0

$(B)/selftests/bench/planted-afl-cc: selftests/workloads/planted.c
	$(call say,CC,$@)
	@mkdir -p $(@D)
	$(Q)AFL_QUIET=1 afl-cc -O1 -fPIE -pie -pthread -o $@ $<

test-programs: $(if $(filter bench,$(GOAL)),$(B)/selftests/bench/planted-afl-cc)
