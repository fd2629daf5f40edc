// SPDX-License-Identifier: GPL-2.0
// @ts-check
// Calls getppid() below callbacks, a generator, an exception and a timer, and prints each stack.
const { writeSync } = require("fs");

/** @type {(value: number) => number} */
function t_point(value) {
	const names = String(new Error().stack).match(/(?<=at )t_\w+(?= )/g) ?? [];

	writeSync(1, names.reverse().join(" ") + "\n");
	return process.ppid ? value : 0;
}

/** @type {(depth: number) => number} */
function t_descend(depth) {
	return depth ? t_descend(depth - 1) + 1 : t_point(0);
}

/** @type {(a: number, b: number) => number} */
function t_compare(a, b) {
	return t_point(a - b);
}

/** @type {() => Generator<number>} */
function* t_values() {
	yield t_point(2);
	yield t_point(1);
}

/** @type {() => never} */
function t_fail() {
	throw new RangeError(String(t_point(0)));
}

/** @type {() => void} */
function t_pass() {
	[1].forEach(t_fail);
}

/** @type {() => void} */
function t_main() {
	t_descend(3);
	[...t_values()].sort(t_compare);
	try {
		t_pass();
	} catch {
		t_point(0);
	}
	t_descend(1);
}

/** @type {() => Promise<void>} */
async function t_rounds() {
	for (let round = 0; round < 2; round++) {
		t_main();
		await new Promise((resolve) => setTimeout(resolve, 100));
	}
}

t_rounds();
