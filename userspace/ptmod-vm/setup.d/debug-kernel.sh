# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# The debug kernel: Debian's 6.12 source, built with debug.config and nothing else.

# The objects stay in the source's own piece, so that an interrupted build goes on where it was.
make_debug_kernel() {
	ln -s ../debug-source build
	write_make gcc
	# Only TCP uses this file, and in some 6.12 releases it does not link without it.
	sed -i 's/ request_sock\.o//' build/net/core/Makefile
	./make KCONFIG_ALLCONFIG="$here/debug.config" allnoconfig
	missing=$(grep ^CONFIG "$here/debug.config" | grep -vxFf build/.config || :)
	[ -z "$missing" ] || die "Kconfig refused: $missing"
	./make -j"${PTMOD_JOBS:-$(nproc)}" bzImage modules
	./make INSTALL_MOD_PATH="$PWD" modules_install
	cp build/include/config/kernel.release release
	cp build/arch/x86/boot/bzImage vmlinuz
}

use_debug_kernel() {
	for program in bc bison flex; do
		need "$program" "$program"
	done
	[ -e /usr/include/libelf.h ] || die "libelf.h is missing: install the package libelf-dev"
	[ -e "$cache/debug-source/.complete" ] || use_release bookworm
	piece debug-source "unpacking the source of Linux 6.12" unpack_source 6.12 \
		--exclude='*/Documentation/[a-z]*' --exclude='*/drivers/gpu/drm/amd/include/*'
	piece linux-debug "building the debug kernel, which takes about 20 CPU minutes" \
		make_debug_kernel
}
