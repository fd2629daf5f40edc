# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2034,SC2154
# PyPy compiles traces, and patches their guards when it adds a bridge.
comm=pypy3
command="/usr/bin/pypy3 -S '$programs/words.py' $((scale * 5))"
prints='^97 words, checksum [0-9]+$'
least=99
