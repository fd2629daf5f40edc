#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A real library built with ptmod-cc passes its own tests, and its references equal the model's log.
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/data/data.sh"
. "$top/selftests/data/zlib.sh"
need_model

head -c 16384 "$zlib/deflate.c" >text
for compiler in gcc clang; do
	check "$compiler: zlib builds, and passes its tests on this CPU" \
		build_zlib $compiler "ptmod-cc $compiler" testshared
	check "$compiler: and in the machine, traced" in_machine --log log --env "compiler=$compiler" <<-'END'
		export LD_LIBRARY_PATH="$PWD/$compiler"
		ptlog start --memory
		record zlib --lossless -- sh -ec "$compiler/examplesh /tmp/example.gz
			$compiler/minigzipsh <text >/tmp/text.gz
			$compiler/minigzipsh -d </tmp/text.gz >unpacked"
		ptlog stop
	END
	same "$compiler: it unpacks what it packed" unpacked text
	for program in examplesh minigzipsh; do
		check "$compiler: $program's references equal the machine's log" \
			equals_log zlib.ptm log $program
	done
	known=$(ptdump mem --object 'libz.so*' zlib.ptm 2>/dev/null | wc -l)
	diag "$known references by libz.so"
	check "$compiler: the library has many" test "$known" -gt 500000
	is "$compiler: and none is unknown" "$(unknown_in zlib.ptm 'libz.so*')" ""
	rm -f log unpacked zlib.ptm
done

done_testing
