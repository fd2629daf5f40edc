# SPDX-License-Identifier: GPL-2.0

abi-baseline: $(B)/libptmod.so
	$(Q)scripts/abi dump $< >$(B)/libptmod.abi
	$(Q)mv $(B)/libptmod.abi lib/libptmod.abi

.PHONY: abi-baseline
