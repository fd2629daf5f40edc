# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh disable=SC2034,SC2154
# CPython: a large program that makes no code.
comm=python3
command="/usr/bin/python3 -S '$programs/words.py' $scale"
prints='^97 words, checksum [0-9]+$'
