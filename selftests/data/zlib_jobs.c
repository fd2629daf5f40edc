// SPDX-License-Identifier: GPL-2.0
/* For each line "pack BYTES" or "unpack BYTES", does that to a file's start, and prints a line. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

int main(int argc, char **argv)
{
	static unsigned char text[1 << 16], packed[1 << 17];
	FILE *file = argc == 2 ? fopen(argv[1], "re") : NULL;
	uLongf packed_size = 0;
	char line[64];

	if (!file || !fread(text, 1, sizeof(text), file))
		return 2;
	while (fgets(line, sizeof(line), stdin)) {
		uLongf size = strtoul(line + strcspn(line, " "), NULL, 10) % sizeof(text);
		int status;

		if (*line == 'p') {
			packed_size = sizeof(packed);
			status = compress(packed, &packed_size, text, size);
		} else {
			status = uncompress(text, &size, packed, packed_size);
		}
		printf("%d %lu %lu\n", status, size, packed_size);
		fflush(stdout);
	}
	return fclose(file);
}
