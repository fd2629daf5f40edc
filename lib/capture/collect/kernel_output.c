// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The records in which a recording holds the kernel's code. */
#include "capture/collect/kernel.h"

void kernel_put_function(struct output *output, const char *name, uint64_t address, uint64_t size,
			 const void *bytes, uint64_t tsc)
{
	struct sideband record = { .type = SIDEBAND_KSYMBOL,
				   .cpu = -1,
				   .pid = SIDEBAND_KERNEL_PID,
				   .tid = -1,
				   .tsc = tsc,
				   .name = name };

	for (uint64_t done = 0; done < size; done += record.map.size) {
		record.map.address = address + done;
		record.map.size = bytes ? min_u64(size - done, SIDEBAND_MAX_BYTES) : size;
		record.bytes = bytes ? (const uint8_t *)bytes + done : NULL;
		record.nr_bytes = bytes ? record.map.size : 0;
		output_record(output, &record);
	}
}

void kernel_hide(struct output *output, uint64_t address, uint64_t size, uint64_t since,
		 uint64_t until)
{
	output_record(output, &(struct sideband){ .type = SIDEBAND_COPY,
						  .flags = SIDEBAND_AS_MAPPED,
						  .cpu = -1,
						  .pid = SIDEBAND_KERNEL_PID,
						  .tid = -1,
						  .tsc = until,
						  .copy = { address, size, since } });
}

void kernel_file_map(struct output *output, struct kernel_file *file, uint64_t address,
		     uint64_t size, uint16_t flags)
{
	file->number = file->number ?: output_new_file(output);
	output_record(output, &(struct sideband){ .type = SIDEBAND_MAP,
						  .flags = flags,
						  .pid = SIDEBAND_KERNEL_PID,
						  .tsc = file->tsc,
						  .map = { address, size, file->code.all.len,
							   .object = file->number },
						  .name = file->name });
	file->code.all.len += size;
}

void kernel_file_finish(struct output *output, struct kernel_file *file)
{
	if (file->number) {
		output_file(output,
			    &(struct output_file){ file->number, file->number, file->code.all.len,
						   .bytes = file->code.all.at });
		output_file(output, &(struct output_file){ output_new_file(output), file->number,
							   file->names.all.len, SIDEBAND_ROLE_DEBUG,
							   .bytes = file->names.all.at });
	}
	vec_free(&file->code.all);
	vec_free(&file->names.all);
	*file = (struct kernel_file){ 0 };
}
