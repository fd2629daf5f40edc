// SPDX-License-Identifier: GPL-2.0
// Counts made-up words. The mixer changes from round to round, so compiled code is thrown away.

/** @type {Array<(hash: number, value: number) => number>} */
const mixers = [
	(hash, value) => (hash * 31 + value) % 1000003,
	(hash, value) => (hash * 17 + value * 3) % 999983,
	(hash, value) => Math.floor(hash / 3 + value * 1.5) % 1000003,
];
/** @type {Map<string, number>} */
const counts = new Map();
let hash = 1;

for (let round = 0; round < 3 * Number(process.argv[2]); round++) {
	const mix = mixers[round % mixers.length];

	for (let i = 0; i < 10000; i++) {
		const word = "w" + (i % 97);

		hash = mix(hash, i);
		counts.set(word, (counts.get(word) ?? 0) + (hash & 1));
	}
}
console.log(`${counts.size} words, checksum ${hash}`);
