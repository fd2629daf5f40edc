# SPDX-License-Identifier: GPL-2.0

$(B)/selftests/workloads/exceptions: selftests/workloads/exceptions.cc selftests/workloads/truth.h
	$(call say,CXX,$<)
	@mkdir -p $(@D)
	$(Q)$(CXX) -Wall -Wextra -Werror -O2 -g -rdynamic -fno-reorder-blocks-and-partition -o $@ $<

test-programs: $(B)/selftests/workloads/exceptions
