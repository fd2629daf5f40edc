#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# make install and make uninstall, and what a stranger does with the result.
# timeout: 900
. "$(dirname "$0")/../tap.sh"

prefix="$tmp/my prefix"
example=$top/selftests/install/example.c

make_here() {
	env -u MAKEFLAGS make -s -C "$top" B="${build#"$top"/}" NO_SETUP=1 -o all "$@"
}

files_in() {
	(cd "$1" && find . ! -type d | sort)
}

check "make install" make_here install PREFIX="$prefix"
check "make install again" make_here install PREFIX="$prefix"
check "make install with DESTDIR" make_here install DESTDIR="$tmp/stage" PREFIX=/opt/pt
is "both install the same" "$(files_in "$tmp/stage")" "$(files_in "$prefix" | sed 's@^\.@./opt/pt@')"
is "no text names DESTDIR or the checkout" "$(grep -rIlF -e "$tmp" -e "$top/" "$tmp/stage")" ""
is "no link is broken" "$(find "$tmp/stage" -xtype l)" ""
is "everyone may read everything" "$(find "$tmp/stage/opt" ! -type l ! -perm -444)" ""
fails "a relative prefix is refused" 2 'absolute' make_here install PREFIX=here
fails "a prefix that cannot be written" 2 'cannot write.*sudo' make_here install PREFIX=/dev/null/pt

version=$(ptdump --version | cut -d ' ' -f 2)
like "the packages have this version" "$(head -n 1 "$top/debian/changelog")" "\\($version\\)"
like "so has DKMS" "$(cat "$prefix/src/ptmod-$version/dkms.conf")" "VERSION=\"$version\""
for program in ptdump ptmod-vm ptmod-cc ptmod-afl; do
	like "$program runs" "$("$prefix/bin/$program" --help)" "^[Uu]sage: $program"
done

cd "$tmp" || exit
if on_model; then
	echo 'A text to pack.' >text
	check "the installed machine records" env PATH=/usr/bin:/bin \
		"$prefix/bin/ptmod-vm" -- ptdump record -- gzip text
	like "with the installed tool" "$("$prefix/bin/ptdump" stat --json)" '"instructions": ?[0-9]{5}'
else
	check "the installed tool records" "$top/selftests/machine/ptmod-vm" -- ptdump record -- true
fi

# The flags of pkg-config hold escapes, which only a shell reads.
export PKG_CONFIG_PATH="$prefix/lib/pkgconfig"
is "pkg-config has the version" "$(pkg-config --modversion libptmod)" "$version"
check "an example builds with pkg-config alone" \
	sh -c "cc -o shared '$example' $(pkg-config --cflags --libs libptmod)"
check "and with the static library" sh -c "cc -o static '$example' \
	$(pkg-config --static --cflags --libs libptmod | sed 's/-lptmod/-l:libptmod.a/')"
counted=$(ptdump stat --json | sed -n 's/.*"instructions": \?\([0-9]*\).*/\1/p')
is "it counts as ptdump does" "$(LD_LIBRARY_PATH="$prefix/lib" ./shared trace.ptm)" "${counted:-none}"
is "the static one too" "$(./static trace.ptm)" "${counted:-none}"
check "the module's ABI header is installed" \
	cc -fsyntax-only -I"$prefix/include/ptmod" "$top/Documentation/examples/self-trace.c"

touch "$prefix/bin/another" "$prefix/share/doc/ptmod/notes"
check "make uninstall" make_here uninstall PREFIX="$prefix"
is "leaves only what is not ours" "$(files_in "$prefix" | xargs)" \
	'./bin/another ./share/doc/ptmod/notes'
check "make uninstall with DESTDIR" make_here uninstall DESTDIR="$tmp/stage" PREFIX=/opt/pt
is "leaves no file and none of our folders" "$(find stage ! -type d -o -name '*ptmod*')" ""
done_testing
