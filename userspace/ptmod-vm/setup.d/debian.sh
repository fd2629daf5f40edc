# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# Unpacks Debian packages without root, through an apt whose state is in the cache.

# host_mirror PATTERN: where the host's apt gets a Debian suite that matches.
host_mirror() {
	# shellcheck disable=SC2016
	apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
		grep -E "^(bookworm|trixie|forky|sid|(old)*stable|testing|unstable)$1 " |
		sed -n '1s/.* //p'
}

apt_sources() {
	signed='[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]'
	mirror=${PTMOD_MIRROR:-$(host_mirror '')}
	security=$(host_mirror -security)
	[ -n "$mirror" ] || die "apt knows no Debian mirror: set PTMOD_MIRROR to the URL of one"
	echo "deb $signed $mirror $1 main"
	if [ "$1" = trixie ]; then
		echo "deb $signed $mirror trixie-backports main"
		echo "deb-src $signed $mirror trixie-backports main"
	elif [ -n "$security" ]; then
		echo "deb $signed $security $1-security main"
	fi
}

# debian RELEASE TOOL ARGUMENTS...: run apt-get or apt-cache as on an empty RELEASE.
debian() {
	state=$cache/apt-$1 tool=$2
	shift 2
	"$tool" -q -o Dir::State="$state" -o Dir::State::status="$state/status" \
		-o Dir::Cache="$state" -o Dir::Etc::SourceList="$state/sources.list" \
		-o Dir::Etc::SourceParts="$state/none" -o Dir::Etc::PreferencesParts="$state/none" \
		-o Dir::Etc::Preferences="$state/preferences" -o Dir::Cache::pkgcache=packages.bin \
		-o APT::Architecture=amd64 -o APT::Architectures=amd64 -o Acquire::Languages=none \
		-o Acquire::GzipIndexes=false -o Acquire::Retries=3 -o APT::Sandbox::User="$(id -un)" \
		-o APT::Install-Recommends=false -o Debug::NoLocking=true "$@"
}

make_apt_state() {
	mkdir -p lists/partial archives/partial none
	touch status
	printf 'Package: *\nPin: release n=trixie-backports\nPin-Priority: 500\n' >preferences
	apt_sources "$1" >sources.list
	debian "$1" apt-get update --error-on=any
}

# use_release RELEASE: have package lists that are fresh enough to download from.
use_release() {
	need apt-get apt
	[ -e /usr/share/keyrings/debian-archive-keyring.gpg ] ||
		die "Debian's keys are missing: install the package debian-archive-keyring"
	find "$cache/apt-$1/.complete" -mmin +720 -delete 2>/dev/null || :
	piece "apt-$1" "fetching the package lists of Debian $1" make_apt_state "$1"
}

# dependencies RELEASE PACKAGE...: the names of the packages that these depend on directly.
dependencies() {
	from=$1
	shift
	debian "$from" apt-cache depends --important "$@" | sed -n 's/^ *\(Pre\)\?Depends: \([^<]\)/\2/p'
}

unpack_debs() {
	for deb in "$1"/*.deb; do
		dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink --no-same-owner
		rm "$deb"
	done
}

merge_usr() {
	for top in bin lib lib64 sbin; do
		mkdir -p "usr/$top"
		[ -e "$top" ] || ln -s "usr/$top" "$top"
	done
}

# unpack RELEASE PACKAGE...: unpack just these into the current folder.
unpack() {
	from=$1
	shift
	merge_usr
	debian "$from" apt-get download "$@"
	unpack_debs .
}

# unpack_all RELEASE PACKAGE...: the same, with all that they depend on.
unpack_all() {
	from=$1
	shift
	merge_usr
	mkdir -p debs/partial
	debian "$from" apt-get -o Dir::Cache::archives="$PWD/debs" install -y --download-only "$@"
	unpack_debs debs
	rm -r debs
}

# wrap_programs TREE FOLDER...: make the programs there run on the libraries in TREE.
wrap_programs() {
	libs=$1/usr/lib/x86_64-linux-gnu
	shift
	find "$@" -type f -perm -100 ! -name '*.so*' ! -name '*.elf' | while read -r program; do
		head -c 2048 "$program" | grep -qa /lib64/ld-linux-x86-64.so.2 || continue
		mv "$program" "$program.elf"
		# shellcheck disable=SC2016
		printf '#!/bin/sh\nexec "%s" --library-path "%s" --argv0 "$0" "%s" "$@"\n' \
			"$libs/ld-linux-x86-64.so.2" "$libs" "$program.elf" >"$program"
		chmod +x "$program"
	done
}
