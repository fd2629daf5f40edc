# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# A QEMU whose plugins can write registers, with the header that only its source has.

make_qemu() {
	unpack_all trixie qemu-system-x86
	wrap_programs "$PWD" "$PWD/usr/bin/qemu-system-x86_64"
	mkdir include source
	(cd source && debian trixie apt-get source --download-only qemu)
	tar -xf source/qemu_*.orig.tar.xz -O --wildcards --occurrence=1 \
		'*/include/plugins/qemu-plugin.h' >include/qemu-plugin.h
	rm -r source usr/share/doc usr/share/man
	grep -q qemu_plugin_set_pc include/qemu-plugin.h
}

use_qemu() {
	[ ! -e "$cache/qemu/.complete" ] || return 0
	use_release trixie
	piece qemu "unpacking QEMU" make_qemu
}

use_busybox() {
	[ ! -e "$cache/busybox/.complete" ] || return 0
	use_release bookworm
	piece busybox "unpacking busybox" unpack bookworm busybox-static
}

use_newer_libipt() {
	[ ! -e "$cache/libipt/.complete" ] || return 0
	use_release trixie
	piece libipt "unpacking a newer libipt" unpack trixie libipt2 libipt-dev
}

use_newer_lcov() {
	[ ! -e "$cache/lcov/.complete" ] || return 0
	use_release trixie
	piece lcov "unpacking a newer lcov" unpack trixie lcov
}
