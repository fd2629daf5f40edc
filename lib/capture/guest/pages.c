// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * Only decoding tells which pages a guest's code ran through. Each batch is decoded with a cold
 * cache, so every page is read again, and one that has changed is stored anew.
 */
#include "capture/guest/extract.h"
#include "capture/guest/pages.h"
#include "decode/sched/count_worker.h"
#include "image/builder.h"
#include "recording/reader.h"

struct content {
	uint64_t number;
	uint8_t bytes[GUEST_PAGE_SIZE];
};

struct known_page {
	const struct content *content; /* the last that was stored */
	uint64_t batch; /* that last read it */
};

static struct guest_vm *find_vm(const struct guest_pages *pages, uint64_t id)
{
	vec_for_each(vm, &pages->batch->vms) {
		if ((*vm)->id == id)
			return *vm;
	}
	return NULL;
}

static bool read_through(const struct guest_vm *vm, const struct guest_root *root, uint64_t address,
			 uint8_t *to)
{
	uint64_t physical;

	return guest_translate(&vm->memory, root, address, &physical) &&
	       guest_read(&vm->memory, physical, to, GUEST_PAGE_SIZE);
}

static void remember_root(struct guest_vm *vm, const struct guest_root *root)
{
	for (size_t i = 0; i < min_u64(vm->nr_recent, GUEST_RECENT_ROOTS); i++) {
		if (!memcmp(&vm->recent[i], root, sizeof(*root)))
			return;
	}
	vm->recent[vm->nr_recent++ % GUEST_RECENT_ROOTS] = *root;
}

/* A process that has exited has no tables any more, but it had the same kernel as the others. */
static bool read_page(struct guest_vm *vm, const struct guest_root *root, uint64_t address,
		      uint8_t *to)
{
	bool in_kernel = address >> 63;

	if (read_through(vm, root, address, to)) {
		if (in_kernel)
			remember_root(vm, root);
		return true;
	}
	for (size_t i = 0; in_kernel && i < min_u64(vm->nr_recent, GUEST_RECENT_ROOTS); i++) {
		if (read_through(vm, &vm->recent[i], address, to))
			return true;
	}
	return false;
}

static void give_up(struct guest_pages *pages)
{
	struct sideband warning = {
		.type = SIDEBAND_WARNING,
		.name = "the guests ran through more pages than a recording holds, so the later "
			"ones are missing; record for a shorter time",
	};

	writer_add(pages->writer, &warning, NULL);
	pages->error = -E2BIG;
}

static const struct content *keep_content(struct guest_pages *pages, const uint8_t *bytes,
					  bool *is_new)
{
	uint64_t *slot = map_insert(&pages->contents, hash_bytes(bytes, GUEST_PAGE_SIZE, 0),
				    hash_bytes(bytes, GUEST_PAGE_SIZE, 1));
	struct content *content;

	*is_new = slot && !*slot;
	if (!*is_new)
		return slot ? (const struct content *)(uintptr_t)*slot : NULL;
	content = pool_alloc(&pages->pool, sizeof(*content));
	if (content) {
		content->number = pages->contents.len;
		memcpy(content->bytes, bytes, GUEST_PAGE_SIZE);
	}
	*slot = (uintptr_t)content;
	return content;
}

static void refresh(struct guest_pages *pages, struct known_page *page,
		    const struct guest_root *root, uint64_t address, uint64_t tsc)
{
	struct guest_vm *vm = find_vm(pages, root->vm);
	struct sideband record = {
		.type = SIDEBAND_GUEST_PAGE,
		.cpu = -1,
		.tsc = tsc,
		.page = { address, root->cr3, root->paging, root->vm, 0 },
	};
	uint8_t bytes[GUEST_PAGE_SIZE];
	bool is_new;

	if (!vm || !read_page(vm, root, address, bytes) ||
	    (page->content && !memcmp(page->content->bytes, bytes, sizeof(bytes))))
		return;
	if (pages->contents.len >= GUEST_MAX_CONTENTS || pages->nr_records >= GUEST_MAX_PAGES) {
		give_up(pages);
		return;
	}
	page->content = keep_content(pages, bytes, &is_new);
	if (!page->content) {
		pages->error = -ENOMEM;
		return;
	}
	pages->nr_records++;
	record.pid = record.tid = vm->pid;
	record.page.content = page->content->number;
	record.bytes = bytes;
	record.nr_bytes = is_new ? sizeof(bytes) : 0;
	pages->error = writer_add(pages->writer, &record, NULL);
}

/* A page that can no longer be read is taken to be as it last was. */
static const uint8_t *fetch(void *arg, const struct guest_root *root, uint64_t address,
			    uint64_t tsc)
{
	struct guest_pages *pages = arg;
	uint64_t root_key = hash_bytes(root, sizeof(*root), 0);
	const uint64_t *known = map_find(&pages->places, root_key, address);
	struct known_page found = { 0 },
			  *page = known ? (struct known_page *)(uintptr_t)*known : &found;
	uint64_t *slot;

	if (page->batch != pages->nr_batches && !pages->error)
		refresh(pages, page, root, address, tsc);
	page->batch = pages->nr_batches;
	if (found.content) {
		void *kept = pool_copy(&pages->pool, &found, sizeof(found));

		slot = kept ? map_insert(&pages->places, root_key, address) : NULL;
		if (slot)
			*slot = (uintptr_t)kept;
	}
	return page->content ? page->content->bytes : NULL;
}

static int decode_piece(struct count_worker *counter, const struct ptmod_trace *trace,
			const struct guest_piece *from, struct trace_buffer *guest_only)
{
	int ret = guest_extract(from->trace.bytes.at, from->trace.bytes.len, guest_only);
	struct trace_span span = from->span;
	struct work_unit piece = {
		.trace = trace,
		.cpu = from->entry.cpu,
		.spans = &span,
		.nr_spans = 1,
		.to = guest_only->bytes.len,
		.memory = guest_only->bytes.at,
		.setup = &from->setup,
	};

	span.offset = 0;
	span.size = piece.to;
	return ret > 0 ? count_worker_add(counter, &piece, NULL) : ret;
}

static int decode_batch(struct guest_pages *pages, struct ptmod_trace *trace)
{
	struct count_worker *counter = malloc(sizeof(*counter));
	struct trace_buffer guest_only = { 0 };
	struct ptmod_decode_opts opts;
	int ret = counter ? decode_opts_import(&opts, NULL, NULL) : -ENOMEM;

	image_set_guest_source(trace->image, fetch, pages);
	vec_for_each(piece, &pages->batch->pieces)
		ret = ret ? ret : trace_add(trace, &piece->entry, NULL);
	if (!ret)
		ret = trace_commit(trace, NULL);
	if (!ret)
		ret = count_worker_init(counter, trace->image, &opts);
	if (!ret) {
		vec_for_each(piece, &pages->batch->pieces)
			ret = ret ? ret : decode_piece(counter, trace, piece, &guest_only);
		count_worker_fini(counter);
	}
	trace_buffer_free(&guest_only);
	free(counter);
	return ret;
}

static int compare_pieces(const void *left, const void *right)
{
	const struct guest_piece *a = left, *b = right;

	if (a->span.tsc != b->span.tsc)
		return a->span.tsc < b->span.tsc ? -1 : 1;
	return a->span.offset < b->span.offset ? -1 : a->span.offset > b->span.offset;
}

int guest_pages_collect(struct guest_pages *pages, struct guest_batch *batch)
{
	static const struct trace_reader no_file = { .kind = PTMOD_TRACE_RECORDING };
	struct ptmod_trace *trace;
	int ret = trace_create(&trace, &no_file, NULL, NULL, NULL);

	vec_sort(&batch->pieces, compare_pieces);
	pages->batch = batch;
	pages->nr_batches++;
	if (!ret && !pages->error)
		ret = decode_batch(pages, trace);
	ptmod_trace_close(trace);
	vec_for_each(piece, &batch->pieces)
		trace_buffer_free(&piece->trace);
	batch->pieces.len = 0;
	return ret || pages->error == -E2BIG ? ret : pages->error;
}

void guest_pages_free(struct guest_pages *pages)
{
	map_free(&pages->contents);
	map_free(&pages->places);
	pool_free(&pages->pool);
}
