// SPDX-License-Identifier: LGPL-2.1 OR BSD-2-Clause
/* The header of perf.data, or the records that stand for it in pipe mode. */
#include "recording/perf/file.h"

#define WORD sizeof(uint64_t)
#define BEFORE_ID (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR)
#define AFTER_ID (PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU)
#define MAX_ATTR_SIZE 4096
#define IDS_AT_ONCE 512

bool perf_file_probe(const uint8_t *head)
{
	return !memcmp(head, PERF_MAGIC, PERF_MAGIC_SIZE) ||
	       !memcmp(head, PERF_MAGIC_SWAPPED, PERF_MAGIC_SIZE);
}

int perf_error_limit(const struct trace_file *file, const char *what, size_t limit,
		     struct ptmod_error *err)
{
	return error_set(err, -E2BIG, "%s has more than %zu %s, which is the limit; record less",
			 file->name, limit, what);
}

static int error_header(const struct perf_file *perf, struct ptmod_error *err)
{
	return error_set(
		err, -EBADMSG,
		"%s is a perf.data file whose header is cut off or damaged; copy or record it again",
		perf->file->name);
}

static bool lies_in_file(const struct perf_file *perf, struct perf_section section)
{
	return section.offset <= perf->file->size &&
	       section.size <= perf->file->size - section.offset;
}

static int add_ids(struct perf_file *perf, struct perf_section ids, struct ptmod_error *err)
{
	uint64_t count = ids.size / sizeof(uint64_t), some[IDS_AT_ONCE];

	for (uint64_t i = 0; i < count; i++) {
		uint64_t *event;

		if (i % IDS_AT_ONCE == 0) {
			int status = trace_file_read(
				perf->file, ids.offset + i * sizeof(*some), some,
				min_u64(count - i, IDS_AT_ONCE) * sizeof(*some), err);

			if (status)
				return status;
		}
		event = map_insert(&perf->event_of_id, some[i % IDS_AT_ONCE], 0);
		if (!event)
			return error_nomem(err);
		*event = perf->events.len - 1;
	}
	return 0;
}

static int add_event(struct perf_file *perf, struct perf_section stored, struct perf_section ids,
		     struct ptmod_error *err)
{
	uint8_t bytes[MAX_ATTR_SIZE] = { 0 };
	struct perf_event_attr attr;
	struct perf_event event;
	int status;

	if (!lies_in_file(perf, ids))
		return error_header(perf, err);
	if (perf->events.len == PERF_MAX_EVENTS)
		return perf_error_limit(perf->file, "events", PERF_MAX_EVENTS, err);
	if (ids.size / sizeof(uint64_t) > PERF_MAX_IDS - perf->nr_ids)
		return perf_error_limit(perf->file, "event ids", PERF_MAX_IDS, err);
	perf->nr_ids += ids.size / sizeof(uint64_t);
	status = trace_file_read(perf->file, stored.offset, bytes,
				 min_u64(stored.size, sizeof(bytes)), err);
	if (status)
		return status;
	memcpy(&attr, bytes, sizeof(attr));
	event = (struct perf_event){
		.type = attr.type,
		.aux_action = load_le(bytes + PERF_AUX_ACTION_OFFSET, sizeof(uint32_t)),
		.config = attr.config,
		.sample_type = attr.sample_type,
		.read_format = attr.read_format,
		.sample_id_all = attr.sample_id_all,
		.context_switch = attr.context_switch,
		.exclude_kernel = attr.exclude_kernel,
	};
	return vec_push(&perf->events, event) ? error_nomem(err) : add_ids(perf, ids, err);
}

static int read_events(struct perf_file *perf, const struct perf_header *header,
		       struct ptmod_error *err)
{
	struct perf_section ids;
	int status = 0;

	if (header->attr_size < PERF_ATTR_SIZE_VER0 + sizeof(ids) ||
	    header->attr_size > MAX_ATTR_SIZE || !lies_in_file(perf, header->attrs))
		return error_header(perf, err);
	for (uint64_t i = 0; !status && i < header->attrs.size / header->attr_size; i++) {
		struct perf_section attr = { header->attrs.offset + i * header->attr_size,
					     header->attr_size - sizeof(ids) };

		status = trace_file_read(perf->file, attr.offset + attr.size, &ids, sizeof(ids),
					 err);
		if (!status)
			status = add_event(perf, attr, ids, err);
	}
	return status;
}

static void read_features(struct perf_file *perf, const struct perf_header *header)
{
	uint64_t offset = perf->data.offset + perf->data.size;

	for (unsigned int bit = 0; bit < PERF_NR_FEATURES; bit++) {
		struct perf_section section;

		if (!(header->features[0] >> bit & 1))
			continue;
		if (trace_file_read(perf->file, offset, &section, sizeof(section), NULL) ||
		    !lies_in_file(perf, section))
			perf->unfinished = true;
		else
			perf->features[bit] = section;
		offset += sizeof(section);
	}
}

static int open_seekable(struct perf_file *perf, struct ptmod_error *err)
{
	struct perf_header header;

	if (trace_file_read(perf->file, 0, &header, sizeof(header), NULL) ||
	    header.size < sizeof(header) || header.data.offset > perf->file->size)
		return error_header(perf, err);
	perf->data = header.data;
	/* perf fills in the size of the data, and writes the features, when it ends. */
	if (!header.data.size || !lies_in_file(perf, header.data)) {
		perf->data.size = perf->file->size - header.data.offset;
		perf->unfinished = true;
	} else {
		read_features(perf, &header);
	}
	return read_events(perf, &header, err);
}

static struct perf_section after(struct perf_section section, uint64_t size)
{
	return (struct perf_section){ section.offset + size, section.size - size };
}

static int add_piped_event(struct perf_file *perf, const struct perf_record *record,
			   struct ptmod_error *err)
{
	uint64_t size;

	if (record->size < PERF_ATTR_SIZE_VER0)
		return error_header(perf, err);
	size = load_le(record->body + offsetof(struct perf_event_attr, size), sizeof(uint32_t));
	if (size < PERF_ATTR_SIZE_VER0 || size > record->size)
		return error_header(perf, err);
	return add_event(perf, (struct perf_section){ record->extent.offset, size },
			 after(record->extent, size), err);
}

static int visit_piped_header(void *arg, struct perf_record *record, struct ptmod_error *err)
{
	struct perf_file *perf = arg;
	uint64_t feature;

	if (!record->extent.offset)
		return PERF_WALK_STOP;
	switch (record->type) {
	case PERF_TOOL_ATTR:
		return add_piped_event(perf, record, err);
	case PERF_TOOL_TRACING_DATA:
		perf->features[PERF_FEATURE_TRACING_DATA] = record->payload;
		return 0;
	case PERF_TOOL_FEATURE:
		if (perf_record_body(record, &feature, sizeof(feature)) &&
		    feature < PERF_NR_FEATURES)
			perf->features[feature] = after(record->extent, sizeof(feature));
		return 0;
	case PERF_RECORD_SAMPLE:
	case PERF_TOOL_AUXTRACE:
	case PERF_TOOL_FINISHED_ROUND:
	case PERF_TOOL_FINISHED_INIT:
		return PERF_WALK_STOP;
	}
	return 0;
}

static int open_piped(struct perf_file *perf, struct ptmod_error *err)
{
	int status;

	perf->data = after((struct perf_section){ 0, perf->file->size }, PERF_PIPE_HEADER_SIZE);
	status = perf_walk(perf->file, perf->data, visit_piped_header, perf, err);
	return status < 0 ? status : 0;
}

int perf_file_open(struct perf_file *perf, const struct trace_file *file, struct ptmod_error *err)
{
	struct perf_header header;
	int status;

	*perf = (struct perf_file){ .file = file };
	if (trace_file_read(file, 0, &header, PERF_PIPE_HEADER_SIZE, NULL))
		return error_header(perf, err);
	if (memcmp(header.magic, PERF_MAGIC, PERF_MAGIC_SIZE))
		return error_set(err, -ENOTSUP,
				 "%s is from a big-endian machine; read it with perf", file->name);
	if (header.size == PERF_PIPE_HEADER_SIZE)
		status = open_piped(perf, err);
	else
		status = open_seekable(perf, err);
	return !status && !perf->events.len ? error_header(perf, err) : status;
}

void perf_file_close(struct perf_file *perf)
{
	vec_free(&perf->events);
	map_free(&perf->event_of_id);
}

static bool take_u32(const struct perf_file *perf, struct perf_section *rest, uint32_t *value)
{
	if (rest->size < sizeof(*value) ||
	    trace_file_read(perf->file, rest->offset, value, sizeof(*value), NULL))
		return false;
	*rest = after(*rest, sizeof(*value));
	return true;
}

bool perf_file_text(const struct perf_file *perf, enum perf_feature feature, char *text,
		    size_t size)
{
	struct perf_section rest = perf->features[feature];
	uint32_t count = 1, length;
	size_t used = 0;

	if (feature == PERF_FEATURE_COMMAND && !take_u32(perf, &rest, &count))
		return false;
	for (; count && used + 1 < size; count--) {
		size_t part;

		if (!take_u32(perf, &rest, &length) || length > rest.size)
			break;
		part = min_u64(length, size - used - 1);
		if (trace_file_read(perf->file, rest.offset, text + used, part, NULL))
			break;
		rest = after(rest, length);
		used += strnlen(text + used, part);
		text[used++] = ' ';
	}
	if (used)
		text[used - 1] = '\0';
	return used;
}

/* All events agree on where the id is. Records that perf made up have none, and go by the first. */
static const struct perf_event *find_event(const struct perf_file *perf,
					   const struct perf_record *record)
{
	uint64_t type = perf->events.at[0].sample_type;
	bool identifier = type & PERF_SAMPLE_IDENTIFIER;
	const uint64_t *index;
	size_t at;

	if (perf->events.len == 1 || !(identifier || type & PERF_SAMPLE_ID))
		return perf->events.at;
	if (record->type == PERF_RECORD_SAMPLE)
		at = identifier ? 0 : WORD * __builtin_popcountll(type & BEFORE_ID);
	else
		at = record->size - WORD -
		     (identifier ? 0 : WORD * __builtin_popcountll(type & AFTER_ID));
	if (record->size < WORD || at > record->size - WORD)
		return NULL;
	index = map_find(&perf->event_of_id, load_le(record->body + at, WORD), 0);
	if (index)
		return &perf->events.at[*index];
	return record->type == PERF_RECORD_SAMPLE ? NULL : perf->events.at;
}

bool perf_file_sample(const struct perf_file *perf, struct perf_record *record,
		      struct perf_sample *sample)
{
	const struct perf_event *event = perf->events.at;

	if (record->type == PERF_RECORD_SAMPLE || event->sample_id_all)
		event = find_event(perf, record);
	return event && perf_sample_parse(event, record, sample);
}
