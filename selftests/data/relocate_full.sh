#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# record --mem on Debian's own programs, against the machine's log of their plain runs.
# timeout: 3600
. "$(dirname "$0")/../tap.sh"
. "$top/selftests/data/data.sh"
. "$top/selftests/data/relocate.sh"
need_model

head -c 8000 "$top/LICENSES/GPL-2.0" >text
queries 20 >queries.sql

check "the programs are recorded" in_machine <<END || done_testing
$twice
twice ls ls -l "$top/LICENSES"
twice sort sort text
twice sha256sum sha256sum text
twice gzip gzip -nc text
twice sqlite3 sqlite3 :memory: '.read queries.sql'
export PYTHONHASHSEED=0
twice python3 /usr/bin/python3 -S -c 'print(sorted({str(i * i): i for i in range(200)})[:9])'
END

for name in ls sort sha256sum gzip sqlite3 python3; do
	equals_plain_run $name
done

done_testing
