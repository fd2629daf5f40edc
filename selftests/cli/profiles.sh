# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2154
# zlib's minigzip, recorded and then rebuilt by BOLT and by clang. Source it after tap.sh.

need_model
need_program clang llvm-bolt-16 llvm-profgen-16
cd "$tmp" || exit
zlib=$("$top/selftests/data/zlib-source") || bail_out "zlib's source package cannot be fetched"
head -c 30000 "$zlib/deflate.c" >text

# build_minigzip NAME FLAG...
build_minigzip() {
	clang -O2 -g -fdebug-info-for-profiling -w -DHAVE_UNISTD_H -Wl,-q -I"$zlib" -o "$@" \
		"$zlib"/*.c "$zlib/test/minigzip.c"
}

# record_each NAME...: leaves NAME.ptm and NAME.gz.
record_each() {
	# shellcheck disable=SC2016
	"$top/selftests/machine/ptmod-vm" --env "names=$*" -c 'for name in $names; do
		ptdump record -q --no-compress -o $name.ptm -- ./$name -c text >$name.gz || exit
	done'
}

optimise() {
	ptdump export -o plain.bolt plain.ptm && ptdump export -o plain.autofdo plain.ptm &&
		llvm-bolt-16 plain -pa -p plain.bolt -o bolted -reorder-blocks=ext-tsp \
			-reorder-functions=hfsort >bolt.log 2>&1 &&
		llvm-profgen-16 --binary=plain --unsymbolized-profile=plain.autofdo --format=text \
			--output=plain.prof &&
		build_minigzip sampled -fprofile-sample-use=plain.prof
}

{ build_minigzip plain && record_each plain; } || bail_out "minigzip cannot be built and recorded"
check "both optimisers take our profiles" optimise || { diag_file bolt.log; done_testing; }
check "and what they build runs" record_each bolted sampled
for name in bolted sampled; do
	check "$name: it still packs" sh -c "gzip -dc <$name.gz | cmp - text"
done
