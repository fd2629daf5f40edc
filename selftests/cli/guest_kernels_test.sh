#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Symbols and struct layouts are found in the memory of Debian's kernels, and damage does no harm.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/cli/linux_guest.sh"
need_model
cd "$tmp" || exit

kernels=6.1 rounds=12
[ "${PTMOD_SUITE-}" != full ] || kernels='6.1 6.12 7.x' rounds=200

# section NAME: its address.
section() {
	objdump -h vmlinux | awk -v name="$1" '$2 == name { print $4 }'
}

for kernel in ${GUEST_KERNELS:-$kernels}; do
	unpack_kernel "$kernel"
	run "$build/selftests/lib/guest_linux_tool" vmlinux $rounds
	is "$kernel: it is found, and every search of damaged memory ends" "$status" 0
	check "$kernel: its text starts where the ELF file says" grep -qx "$(section .text) T _stext" "$tmp/out"
	check "$kernel: and so does its BTF" grep -qx "btf $(section .BTF)" "$tmp/out"
	check "$kernel: it has its functions" [ "$(grep -c '^f.* [tT] ' "$tmp/out")" -gt 30000 ]
	is "$kernel: no symbol or field is missing" "$(grep -E '^(symbol .* 0|field .* -1)$' "$tmp/out")" ""
	unlike "$kernel: the damage is neither all harmless nor all fatal" "$(tail -n 1 "$tmp/out")" \
		"^survived (0|$rounds)\$"
done
done_testing
