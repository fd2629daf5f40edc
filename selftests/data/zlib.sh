# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# Debian's zlib, built by its own configure script.

zlib=$("$top/selftests/data/zlib-source") || bail_out "zlib's source package cannot be fetched"

# build_zlib FOLDER CC MAKE-ARGUMENT...
build_zlib() (
	mkdir "$1" && cd "$1" || exit
	CC=$2 CFLAGS='-O2 -g' "$zlib/configure" || exit
	shift 2
	MAKEFLAGS='' make "$@"
)
