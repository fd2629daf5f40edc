// SPDX-License-Identifier: GPL-2.0
/*
 * Linked into a copy of ptdump, to show that the tests of guests can fail. With BLIND_CR3=C it
 * takes higher CR3 values for C, and with BLIND_VMCS=TID every vCPU for that of thread TID.
 */
#include <stdlib.h>

#include "image/image.h"

void __real_image_resolve(struct image *image, const struct image_query *query,
			  struct image_context *context);
void __wrap_image_resolve(struct image *image, const struct image_query *query,
			  struct image_context *context);

void __wrap_image_resolve(struct image *image, const struct image_query *query,
			  struct image_context *context)
{
	const char *cr3 = getenv("BLIND_CR3"), *tid = getenv("BLIND_VMCS");
	struct image_query blind = *query;
	struct image_context other;

	__real_image_resolve(image, query, context);
	if (!query->guest)
		return;
	if (cr3 && query->cr3 > strtoull(cr3, NULL, 0))
		blind.cr3 = strtoull(cr3, NULL, 0);
	if (tid) {
		blind.tid = (int32_t)strtol(tid, NULL, 0);
		blind.vmcs = 0;
	}
	__real_image_resolve(image, &blind, &other);
	context->spaces[0] = other.spaces[0];
	context->spaces[1] = other.spaces[1];
}
