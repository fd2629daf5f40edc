// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/*
 * The reader of ptmod's own recordings. The list of chunks is fixed once the file is open, so
 * threads search it without a lock. Trace and stored files are checked when they are first read.
 */
#include "recording/trace_private.h"
#include "recording/ptm/recording.h"
#include "recording/writer.h"
#include "util/search.h"

/* One wrong bit is let pass, and so is a file that is cut off inside the magic. */
static bool ptm_probe(const uint8_t *head)
{
	uint64_t magic = load_le(PTM_MAGIC, 8), found = load_le(head, 8);

	for (int bits = 16; bits < 64; bits += 8) {
		if (found == (magic & ((1ull << bits) - 1)))
			return true;
	}
	return __builtin_popcountll(found ^ magic) <= 1;
}

/* Each version only adds to the one before. */
static bool is_readable(uint32_t version)
{
	return version >= 1 && version <= PTM_VERSION;
}

static int check_header(struct recording *recording, struct ptmod_error *err)
{
	struct ptm_header header;
	int ret = trace_file_read(recording->file, 0, &header, sizeof(header), err);

	if (ret)
		return ret;
	if (header.version != ~header.version_inverted ||
	    memcmp(header.magic, PTM_MAGIC, sizeof(header.magic))) {
		recording_warn_damaged(recording, 0);
		if (is_readable(~header.version_inverted))
			header.version = ~header.version_inverted;
	}
	if (!is_readable(header.version))
		return error_set(
			err, -EPROTONOSUPPORT,
			"%s has format version %u, and ptmod %s reads up to %u; upgrade it",
			recording->file->name, header.version, PTMOD_VERSION, PTM_VERSION);
	trace_private(recording->trace)->info.version = header.version;
	return 0;
}

/* What is unpacked stays in memory. Real code packs to about a third. */
static bool may_unpack(struct recording *recording, size_t size)
{
	uint64_t limit = PTM_UNPACKED_BASE + PTM_UNPACKED_PER_BYTE * recording->file->size;

	if (__atomic_add_fetch(&recording->unpacked_bytes, size, __ATOMIC_RELAXED) <= limit)
		return true;
	trace_warn(
		recording->trace,
		"the files in %s unpack to over %lu MiB, which no real code does, so the rest of "
		"them is left out; record again",
		recording->file->name, limit >> 20);
	return false;
}

static int unpack_piece(struct recording *recording, uint64_t file, uint64_t offset, void *to,
			size_t size, bool stays)
{
	const uint64_t *index = map_find(&recording->pieces, file, offset);
	const struct ptm_place *place = index ? &recording->chunks.at[*index] : NULL;
	int ret;

	if (!place || place->chunk.size != size)
		return -ENOENT;
	if (stays && !may_unpack(recording, size))
		return -E2BIG;
	ret = ptm_read_chunk(recording->file, place, to, NULL);
	if (ret == -EBADMSG)
		recording_warn_damaged(recording, place->position);
	if (ret)
		memset(to, 0, size);
	return ret;
}

static int read_piece(void *arg, uint64_t file, uint64_t offset, void *to, size_t size)
{
	return unpack_piece(arg, file, offset, to, size, true);
}

int recording_read_piece(const struct ptmod_trace *trace, uint64_t file, uint64_t offset, void *to,
			 size_t size)
{
	return unpack_piece(trace_state(trace, &ptm_reader), file, offset, to, size, false);
}

static bool holds_only_exits(const struct recording *recording)
{
	vec_for_each(place, &recording->chunks) {
		if (place->chunk.kind == PTM_ATTACHMENT &&
		    place->chunk.key == WRITER_CHANNEL_KVM_FORMATS)
			return !recording->trace->streams.len;
	}
	return false;
}

static int ptm_open(struct ptmod_trace *trace, void **state, const struct ptmod_trace_opts *opts,
		    struct ptmod_error *err)
{
	struct recording *recording = calloc(1, sizeof(*recording));
	int ret;

	*state = recording;
	if (!recording)
		return error_nomem(err);
	recording->trace = trace;
	recording->file = trace_file(trace);
	image_set_store(trace->image, read_piece, recording);
	ret = check_header(recording, err);
	if (!ret)
		ret = recording_load(recording, err);
	if (ret)
		return ret;
	if (!opts->without_pt && holds_only_exits(recording))
		return error_set(
			err, -ENODATA,
			"%s holds KVM's exits and no Intel PT; read it with ptdump kvm stat",
			recording->file->name);
	recording->cache = chunk_cache_create(recording->file, recording->streams.len);
	return recording->cache ? 0 : error_nomem(err);
}

/* The stream's first chunk that ends after @offset, or NULL. */
static const struct ptm_place *chunk_from(const struct recording *recording, uint32_t stream,
					  uint64_t offset)
{
	const uint32_t *numbers = recording->streams.at[stream].chunks.at;
	const struct ptm_place *all = recording->chunks.at;
	size_t count = recording->streams.at[stream].chunks.len;
	size_t at = partition_point(
		i, 0, count, all[numbers[i]].chunk.offset + all[numbers[i]].chunk.size <= offset);

	return at < count ? &all[numbers[at]] : NULL;
}

static int ptm_read(void *state, uint32_t stream, uint64_t offset, size_t size,
		    struct trace_buffer *buffer, const uint8_t **bytes, struct ptmod_error *err)
{
	struct recording *recording = state;

	buffer->bytes.len = 0;
	if (vec_reserve(&buffer->bytes, size))
		return error_nomem(err);
	*bytes = buffer->bytes.at;
	for (size_t done = 0, part; done < size; done += part) {
		const struct ptm_place *place = chunk_from(recording, stream, offset + done);
		size_t skip;
		int ret;

		if (!place || place->chunk.offset > offset + done)
			return error_set(err, -EBADMSG, "%s lacks byte %#lx of stream %u",
					 recording->file->name, offset + done, stream);
		skip = offset + done - place->chunk.offset;
		part = min_u64(size - done, place->chunk.size - skip);
		ret = chunk_cache_read(recording->cache, place, skip, buffer->bytes.at + done, part,
				       err);
		if (ret == -EBADMSG)
			recording_warn_damaged(recording, place->position);
		if (ret)
			return ret;
	}
	return 0;
}

static uint64_t ptm_extent(void *state, uint32_t stream, uint64_t offset)
{
	const struct ptm_place *place = chunk_from(state, stream, offset);

	if (!place)
		return UINT64_MAX;
	return place->chunk.offset + (place->chunk.offset > offset ? 0 : place->chunk.size);
}

static void ptm_close(void *state)
{
	struct recording *recording = state;

	if (!recording)
		return;
	chunk_cache_destroy(recording->cache);
	vec_for_each(stream, &recording->streams)
		vec_free(&stream->chunks);
	vec_free(&recording->streams);
	vec_free(&recording->chunks);
	map_free(&recording->pieces);
	free(recording);
}

const struct trace_reader ptm_reader = {
	.kind = PTMOD_TRACE_RECORDING,
	.probe = ptm_probe,
	.open = ptm_open,
	.read = ptm_read,
	.extent = ptm_extent,
	.close = ptm_close,
};

int trace_next_attachment(const struct ptmod_trace *trace, uint32_t channel, size_t *cursor,
			  struct trace_buffer *buffer, struct ptmod_error *err)
{
	const struct recording *recording = trace_state(trace, &ptm_reader);

	while (recording && *cursor < recording->chunks.len) {
		const struct ptm_place *place = &recording->chunks.at[(*cursor)++];
		int ret;

		if (place->chunk.kind != PTM_ATTACHMENT || place->chunk.key != channel)
			continue;
		buffer->bytes.len = 0;
		if (vec_reserve(&buffer->bytes, min_u64(place->chunk.size, PTM_MAX_CHUNK) + 1))
			return error_nomem(err);
		ret = ptm_read_chunk(recording->file, place, buffer->bytes.at, err);
		if (ret)
			return ret;
		buffer->bytes.len = place->chunk.size;
		return 1;
	}
	return 0;
}

int ptmod_trace_verify(const struct ptmod_trace *trace, struct ptmod_error *err)
{
	const struct recording *recording = trace_state(trace, &ptm_reader);
	int nr_damaged = 0;

	for (size_t i = 0; recording && i < recording->chunks.len; i++) {
		const struct ptm_place *place = &recording->chunks.at[i];
		int ret = ptm_read_chunk(recording->file, place, NULL, err);

		if (ret && ret != -EBADMSG)
			return ret;
		if (ret)
			recording_warn_damaged(recording, place->position);
		nr_damaged += ret != 0;
	}
	return nr_damaged;
}
