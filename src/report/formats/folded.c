/* One line for each stack, with a count. */
#include "formats.h"

#include <string.h>

#include "stack_tree.h"

/* The weight that counts as one. 0 if counts are simply samples. */
static uint64_t weight_per_count(const struct profile *profile, uint32_t table)
{
	uint64_t finest = UINT64_MAX, each = 0;
	size_t streams = 0;
	bool is_uneven = false;

	vec_each(stream, &profile->streams) {
		if (stream->table != table || !stream->tally.samples)
			continue;
		is_uneven |= stream->is_uneven || (streams && stream->each != each);
		each = stream->each;
		streams++;
		/* Under -F the kernel varies a counter's period, and no rate is the usual one. */
		finest = MIN(finest, stream->period ?: stream->is_uneven ? 1 : stream->each);
	}
	if (is_uneven)
		return MAX(finest, 1);
	return BY_ID(profile->tables, table)->unsampled ? MAX(each, 1) : 0;
}

/*
 * What rounding leaves over is carried to the next line. The lines under any frame are adjacent,
 * so every frame's width is within one count of the truth, however many small stacks it has.
 */
static uint64_t scaled_count(uint64_t weight, uint64_t per_count, uint64_t *carry)
{
	__uint128_t total = (__uint128_t)weight + *carry;

	*carry = (uint64_t)(total % per_count);
	return (uint64_t)(total / per_count);
}

/* The line ends in a separator, whose place the count takes. There is room after it. */
static void put_line(struct buffer *line, uint64_t count, FILE *to)
{
	uint8_t *end = line->data + line->len, *at = end;

	for (uint64_t rest = count; rest; rest /= 10)
		at++;
	*at = '\n';

	size_t size = (size_t)(at + 1 - line->data);

	for (; count; count /= 10)
		*--at = (uint8_t)('0' + count % 10);
	end[-1] = ' ';
	fwrite(line->data, 1, size, to);
	end[-1] = ';';
}

static struct error *put_lines(struct stack_tree *tree, uint64_t per_count, FILE *to)
{
	const struct branch *branches = tree->branches.data;
	struct buffer *line = &tree->text;
	uint64_t carry = per_count / 2;

	line->len = 0;
	for (uint32_t id = branches[0].first_child; id;) {
		const struct intern_key *label = BY_ID(tree->labels.keys, branches[id].label);
		struct tally tally = branches[id].tally;
		uint64_t count =
			per_count ? scaled_count(tally.weight, per_count, &carry) : tally.samples;
		uint8_t *room = buffer_room(line, label->size + sizeof(";18446744073709551615\n"));

		TRY_ALLOC(room);
		memcpy(room, label->bytes, label->size);
		room[label->size] = ';';
		line->len += label->size + 1;
		if (count)
			put_line(line, count, to);

		uint32_t next = branches[id].first_child;

		for (; !next && id; id = branches[id].parent) {
			line->len -= BY_ID(tree->labels.keys, branches[id].label)->size + 1;
			next = branches[id].next_sibling;
		}
		id = next;
	}
	return NULL;
}

static struct error *write_folded(const struct profile *profile, FILE *to)
{
	CLEANUP(stack_tree_deinit)
	struct stack_tree tree = { .profile = profile, .is_folded = true };
	uint32_t table = profile_main_table(profile);

	if (!table)
		return NULL;
	TRY(stack_tree_build(&tree));
	return put_lines(&tree, weight_per_count(profile, table), to);
}

const struct report_format folded_format = {
	.name = "folded",
	.needs_stacks = true,
	.write = write_folded,
};
