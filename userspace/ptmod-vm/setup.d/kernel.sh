# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# Debian's kernels, unpacked and not installed. Each $cache/linux-NAME holds:
#   release  what uname -r says      vmlinuz  the image      lib/modules  its modules
#   build    the KDIR                make     make, with the compiler that the KDIR needs

# choose_kernel NAME: set kernel to the usual form of NAME, and kernel_dir to its folder.
choose_kernel() {
	case ${1:-6.1} in
	5.10 | 6.1 | 6.12 | debug) kernel=${1:-6.1} ;;
	7 | 7.x) kernel=7.x ;;
	*)
		say "there is no kernel '$1': choose 5.10, 6.1, 6.12, 7.x or debug"
		exit 2
		;;
	esac
	kernel_dir=$cache/linux-$kernel
}

# kernel_packages RELEASE PACKAGE: PACKAGE and the parts of the kernel that it depends on.
kernel_packages() {
	echo "$2"
	for part in $(dependencies "$1" "$2" | grep -E '^linux-[a-z-]+-[0-9]+\.[0-9]'); do
		kernel_packages "$1" "$part"
	done
}

# The headers' own programs, and the compiler, are built for the kernel's Debian release.
unpack_compiler() {
	mkdir compiler
	(cd compiler && unpack_all "$1" "$2" binutils libelf1 libdw1 libssl3)
	wrap_programs "$PWD/compiler" "$PWD"/usr/lib/linux-kbuild-* "$PWD"/compiler/usr/bin/x86_64-* \
		"$PWD"/compiler/usr/lib*/gcc
	mkdir tools
	for program in "$2" as ld ar nm objcopy objdump readelf strip; do
		for name in "$program" "x86_64-linux-gnu-$program"; do
			printf '#!/bin/sh\nexec "%s" "$@"\n' \
				"$PWD/compiler/usr/bin/x86_64-linux-gnu-$program" >"tools/$name"
		done
	done
	chmod +x tools/*
}

# write_make COMPILER
write_make() {
	cat >./make <<-EOF
		#!/bin/sh
		unset MAKEFLAGS MFLAGS MAKELEVEL CC CFLAGS CPPFLAGS LDFLAGS
		PATH="$PWD/tools:\$PATH" exec make -C "$PWD/build" CC=$1 CONFIG_DEBUG_INFO_BTF_MODULES= "\$@"
	EOF
	chmod +x make
}

# make_debian_kernel RELEASE HEADERS_METAPACKAGE
make_debian_kernel() {
	release=$(dependencies "$1" "$2" | sed -n 's/^linux-headers-//p')
	packages=$(kernel_packages "$1" "linux-headers-$release"
		kernel_packages "$1" "linux-image-$release")
	# shellcheck disable=SC2046
	unpack "$1" $(echo "$packages" | sort -u)
	echo "$release" >release
	ln -s "usr/src/linux-headers-$release" build
	ln -s "$(find boot usr/lib/modules -type f -name 'vmlinuz*' | head -n 1)" vmlinuz
	sed -i "s|\([ =]\)/usr/src/|\1$PWD/usr/src/|" build/Makefile
	depmod -b . "$release"

	compiler=$(sed -n 's/^CONFIG_CC_VERSION_TEXT="[^ ]*\(gcc-[0-9]*\) .*/\1/p' build/.config)
	if [ "$1" = bullseye ]; then
		# Its programs run on the libraries of any later release, and take a later compiler.
		compiler=gcc
	elif ! grep -qx "VERSION_CODENAME=$1" /etc/os-release || ! command -v "$compiler"; then
		unpack_compiler "$1" "$compiler"
	fi
	write_make "$compiler"
}

# use_kernel NAME
use_kernel() {
	choose_kernel "$1"
	[ ! -e "$kernel_dir/.complete" ] || return 0
	need depmod kmod
	case $kernel in
	5.10) set -- bullseye linux-headers-amd64 ;;
	6.1) set -- bookworm linux-headers-amd64 ;;
	6.12) set -- bookworm linux-headers-6.12-amd64 ;;
	7.x) set -- trixie linux-headers-amd64 ;;
	debug)
		use_debug_kernel
		return
		;;
	esac
	use_release "$1"
	piece "linux-$kernel" "unpacking Linux $kernel and its headers" make_debian_kernel "$@"
}

# build_module SOURCE OUTPUT [MAKE ARGUMENTS]: build SOURCE/Kbuild for the chosen kernel.
# Kbuild writes beside the sources, so OUTPUT is filled with links to them.
build_module() (
	source=$(cd "$1" && pwd)
	mkdir -p "$2"
	output=$(cd "$2" && pwd)
	shift 2
	exec 9>"$output/.lock"
	flock 9
	cd "$source" || exit
	folders=.
	[ ! -d kmod ] || folders='kmod uapi'
	# shellcheck disable=SC2086
	files=$(find Kbuild $folders -name Kbuild -o -name '*.[chS]' ! -name '*.mod.c' -o -name '*.sh')
	# Kbuild takes seconds to find that it has nothing to do.
	# shellcheck disable=SC2086
	stamp=$({ echo "$source $files $*"; cat $files "$kernel_dir/release"; } | digest)
	[ "$stamp" != "$(cat "$output/.stamp" 2>/dev/null)" ] || exit 0
	rm -f "$output/.stamp"
	find "$output" -type l -delete
	for file in $files; do
		mkdir -p "$output/$(dirname "$file")"
		ln -sf "$source/$file" "$output/$file"
	done
	"$kernel_dir/make" -s -j"$(nproc)" M="$output" "$@" modules >&2
	echo "$stamp" >"$output/.stamp"
)

# unpack_source VERSION [MEMBER...]: Debian's kernel source, or parts of it, into this folder.
unpack_source() {
	version=$1
	shift
	debian bookworm apt-get download "linux-source-$version"
	dpkg-deb --fsys-tarfile ./*.deb | tar -xO "./usr/src/linux-source-$version.tar.xz" |
		tar -xJ --no-same-owner --strip-components=1 --wildcards "$@"
	rm ./*.deb
}

use_source_tools() {
	[ ! -e "$cache/linux-tools/.complete" ] || return 0
	use_release bookworm
	piece linux-tools "unpacking checkpatch and the kselftest headers" unpack_source 6.12 \
		'*/scripts/checkpatch.pl' '*/scripts/spelling.txt' '*/scripts/const_structs.checkpatch' \
		'*/scripts/kernel-doc' '*/tools/testing/selftests/kselftest*.h'
}
