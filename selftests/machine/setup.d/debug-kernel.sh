# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# The debug kernel: Debian's 6.12 source, built with debug.config and nothing else.

make_debug_kernel() {
	mkdir build
	(cd build && unpack_source 6.12 --exclude='*/Documentation/[a-z]*')
	write_make gcc
	./make KCONFIG_ALLCONFIG="$here/debug.config" allnoconfig
	missing=$(grep ^CONFIG "$here/debug.config" | grep -vxFf build/.config || :)
	[ -z "$missing" ] || die "Kconfig refused: $missing"
	./make -j"${PTMOD_JOBS:-$(nproc)}" bzImage modules
	./make INSTALL_MOD_PATH="$PWD" modules_install
	cp build/include/config/kernel.release release
	ln -s build/arch/x86/boot/bzImage vmlinuz
	find build \( -name '*.o' ! -name vmlinux.o -o -name '.tmp_*' \) ! -path 'build/tools/*' \
		! -path 'build/scripts/*' -type f -delete
}

use_debug_kernel() {
	for program in bc bison flex; do
		need "$program" "$program"
	done
	use_release bookworm
	piece linux-debug "building the debug kernel, which takes about 15 CPU minutes" \
		make_debug_kernel
}
