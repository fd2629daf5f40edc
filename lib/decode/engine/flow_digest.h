/* SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause */
/* What a reader's condenser has made of a batch's log. It is used again with its batch. */
#ifndef PTMOD_DECODE_ENGINE_FLOW_DIGEST_H
#define PTMOD_DECODE_ENGINE_FLOW_DIGEST_H

struct flow_digest {
	void (*free)(struct flow_digest *digest);
};

#endif
