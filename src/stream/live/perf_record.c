/* Parses the records of perf_events, and turns them into messages. */
#include <xprof/stream/perf_record.h>

#include <sys/sysmacros.h>

#define RECORD_BUILD_ID_BYTES 20
#define MD5_BYTES 16
/* perf leaves room for the rest of its record, whose size has 16 bits. */
#define LARGEST_COPY_BYTES (60U << 10)
/* Bits that the headers of older kernels lack. */
#define BRANCH_HW_INDEX (1U << 17)
#define BRANCH_COUNTERS (1U << 19)
#define SAMPLE_WEIGHT_STRUCT (1U << 24)
/* Only perf asks for these, and its registers are of no use. */
#define BEFORE_REGS_INTR \
	(PERF_SAMPLE_WEIGHT | SAMPLE_WEIGHT_STRUCT | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION)

static uint64_t word_if(struct cursor *body, uint64_t present, uint64_t otherwise)
{
	return present ? cursor_u64(body) : otherwise;
}

static struct cursor take_words(struct cursor *body, uint64_t count)
{
	return cursor_slice(body, count > body->left ? UINT64_MAX : count * sizeof(uint64_t));
}

static void skip_counts(uint64_t format, struct cursor *body)
{
	uint64_t members = word_if(body, format & PERF_FORMAT_GROUP, 1);
	uint64_t each = 1U + !!(format & PERF_FORMAT_ID) + !!(format & FORMAT_LOST);

	word_if(body, format & PERF_FORMAT_TOTAL_TIME_ENABLED, 0);
	word_if(body, format & PERF_FORMAT_TOTAL_TIME_RUNNING, 0);
	take_words(body, MIN(members, UINT32_MAX) * each);
}

static void skip_branches(uint64_t kinds, struct cursor *body)
{
	uint64_t count = cursor_u64(body);

	word_if(body, kinds & BRANCH_HW_INDEX, 0);
	take_words(body, MIN(count, UINT32_MAX) * (kinds & BRANCH_COUNTERS ? 4 : 3));
}

static void parse_user_state(const struct perf_event_attr *attr, struct cursor *body,
			     struct perf_sample *sample)
{
	sample->register_abi = word_if(body, attr->sample_type & PERF_SAMPLE_REGS_USER, 0);
	if (sample->register_abi) {
		sample->register_mask = attr->sample_regs_user;
		sample->registers =
			take_words(body, (uint64_t)__builtin_popcountll(attr->sample_regs_user));
	}

	uint64_t room = word_if(body, attr->sample_type & PERF_SAMPLE_STACK_USER, 0);

	if (room) {
		sample->stack = cursor_slice(body, room);

		uint64_t filled = cursor_u64(body);

		sample->stack.left = MIN(sample->stack.left, filled);
		sample->has_full_stack =
			sample->stack.left >= MIN(attr->sample_stack_user, LARGEST_COPY_BYTES);
	}
}

void perf_parse_sample(const struct perf_event_attr *attr, uint16_t misc, struct cursor *body,
		       struct perf_sample *sample)
{
	const uint64_t has = attr->sample_type;

	*sample = (struct perf_sample){ .misc = misc, .arch = host_arch };
	sample->id = word_if(body, has & PERF_SAMPLE_IDENTIFIER, 0);
	sample->ip = word_if(body, has & PERF_SAMPLE_IP, 0);

	uint64_t task = word_if(body, has & PERF_SAMPLE_TID, UINT64_MAX);

	sample->pid = (uint32_t)task;
	sample->tid = (uint32_t)(task >> 32);
	sample->time = word_if(body, has & PERF_SAMPLE_TIME, 0);
	word_if(body, has & PERF_SAMPLE_ADDR, 0);
	sample->id = word_if(body, has & PERF_SAMPLE_ID, sample->id);
	word_if(body, has & PERF_SAMPLE_STREAM_ID, 0);
	sample->cpu = (uint32_t)word_if(body, has & PERF_SAMPLE_CPU, NO_NUMBER);
	sample->period =
		word_if(body, has & PERF_SAMPLE_PERIOD, attr->freq ? 1 : attr->sample_period);
	if (has & PERF_SAMPLE_READ) {
		sample->counts = *body;
		skip_counts(attr->read_format, body);
		sample->counts.left -= body->left;
	}
	if (has & PERF_SAMPLE_CALLCHAIN)
		sample->chain = take_words(body, cursor_u64(body));
	if (has & PERF_SAMPLE_RAW)
		cursor_take(body, cursor_u32(body));
	if (has & PERF_SAMPLE_BRANCH_STACK)
		skip_branches(attr->branch_sample_type, body);
	parse_user_state(attr, body, sample);
	if ((has & (PERF_SAMPLE_REGS_INTR | BEFORE_REGS_INTR)) == PERF_SAMPLE_REGS_INTR &&
	    cursor_u64(body)) {
		sample->interrupted_mask = attr->sample_regs_intr;
		sample->interrupted =
			take_words(body, (uint64_t)__builtin_popcountll(attr->sample_regs_intr));
	}
}

static size_t stack_copy_size(const struct perf_sample *sample)
{
	return sizeof(struct stack_copy) +
	       (sample->lends_stack ? 0 : (sample->stack.left + 7) & ~7UL);
}

size_t perf_sample_room(const struct perf_sample *sample)
{
	return sizeof(struct sample_message) + sizeof(uint64_t) + sample->chain.left +
	       sizeof(struct link_registers) +
	       (sample->register_abi ? stack_copy_size(sample) : 0) +
	       (sample->interrupted_mask ? MAX_REGISTERS * sizeof(uint64_t) : 0);
}

static uint8_t sample_mode(uint16_t misc)
{
	switch (misc & PERF_RECORD_MISC_CPUMODE_MASK) {
	case PERF_RECORD_MISC_USER:
		return MODE_USER;
	case PERF_RECORD_MISC_KERNEL:
		return MODE_KERNEL;
	case PERF_RECORD_MISC_HYPERVISOR:
		return MODE_XEN;
	default:
		return MODE_FOREIGN;
	}
}

/* Takes the addresses up to the next marker. */
static struct cursor take_run(struct cursor *chain)
{
	struct cursor rest = *chain;
	size_t count = 0;

	while (rest.left && cursor_u64(&rest) < (uint64_t)PERF_CONTEXT_MAX)
		count++;
	return take_words(chain, count);
}

static bool has_user_side(const struct perf_sample *sample, uint8_t mode)
{
	for (struct cursor chain = sample->chain; chain.left && !chain.failed;)
		if (cursor_u64(&chain) == (uint64_t)PERF_CONTEXT_USER)
			return true;
	return mode == MODE_USER || sample->register_abi;
}

/* Markers divide the chain into a kernel run and a user run, each starting at an exact address. */
static void add_chain(struct cursor chain, uint32_t max_chain, bool has_copy,
		      struct sample_message *message, uint64_t *addresses)
{
	size_t depth = take_run(&chain).left / sizeof(uint64_t);

	while (chain.left) {
		bool user = cursor_u64(&chain) == (uint64_t)PERF_CONTEXT_USER;
		struct cursor run = take_run(&chain);
		size_t used = (size_t)message->inner_frames + message->user_frames;
		uint16_t *frames;

		/* Beside a copy, the program's run is only a help, and its end cuts nothing. */
		const bool may_cut = !(user && has_copy);

		depth += may_cut ? run.left / sizeof(uint64_t) : 0;
		if (user && message->mode == MODE_KERNEL) {
			frames = &message->user_frames;
		} else if (user == (message->mode == MODE_USER) && !message->user_frames) {
			frames = &message->inner_frames;
			cursor_u64(&run); /* the sampled address, which is there already */
		} else {
			continue;
		}

		size_t count = MIN(run.left / sizeof(uint64_t), STACK_DEPTH_MAX - used);

		if (may_cut && count < run.left / sizeof(uint64_t))
			message->flags |= SAMPLE_CUT;
		cursor_read(&run, count * sizeof(uint64_t), addresses + used);
		*frames = (uint16_t)(*frames + count);
	}
	if (depth && depth >= max_chain)
		message->flags |= SAMPLE_CUT;
}

static uint32_t word_size_of(const struct perf_sample *sample)
{
	return sample->register_abi == PERF_SAMPLE_REGS_ABI_32 ? 4 : 8;
}

static bool can_be_unwound(const struct perf_sample *sample)
{
	const uint64_t needed = sample->arch->registers.perf_needed;

	/* The registers come before the stack in a record, so with that they are all there. */
	return sample->stack.at && (sample->register_mask & needed) == needed &&
	       arch_of_program(sample->arch, word_size_of(sample))->registers.count;
}

uint64_t perf_sample_stack_pointer(const struct perf_sample *sample)
{
	const struct arch_registers *numbers = &sample->arch->registers;
	struct cursor values = sample->registers;

	for (uint64_t mask = sample->register_mask; mask; mask &= mask - 1) {
		const uint64_t value = cursor_u64(&values);

		if (numbers->from_perf[__builtin_ctzll(mask)] == 1 + numbers->sp)
			return value;
	}
	return 0;
}

/* Returns its size in the message. */
static size_t add_stack_copy(const struct perf_sample *sample, struct stack_copy *copy)
{
	const struct arch_registers *numbers = &sample->arch->registers;
	const uint32_t word_size = word_size_of(sample);
	const uint8_t *value = sample->registers.at;
	uint64_t by_number[1 + MAX_REGISTERS] = { 0 }; /* the first takes those that are not kept */

	for (uint64_t mask = sample->register_mask; mask;
	     mask &= mask - 1, value += sizeof(uint64_t))
		memcpy(&by_number[numbers->from_perf[__builtin_ctzll(mask)]], value,
		       sizeof(uint64_t));

	const uint64_t sp = by_number[1 + numbers->sp];

	*copy = (struct stack_copy){
		.machine = sample->arch->elf_machine,
		.word_size = word_size,
		.ranges[STACK_OF_PROGRAM] = {
			.address = word_size == 4 ? (uint32_t)sp : sp,
			.size = (uint32_t)sample->stack.left,
			.why_cut = sample->has_full_stack ? CUT_END_OF_COPY : CUT_STACK_NOT_COPIED,
		},
	};
	memcpy(copy->registers, by_number + 1, sizeof(copy->registers));
	if (sample->lends_stack)
		copy->borrowed = sample->stack.at;
	else if (sample->defers_stack)
		*sample->defers_stack = (struct perf_pending_copy){ copy->bytes, sample->stack.at,
								    sample->stack.left };
	else
		memcpy(copy->bytes, sample->stack.at, sample->stack.left);
	return stack_copy_size(sample);
}

static size_t add_kernel_registers(const struct perf_sample *sample, uint8_t *to)
{
	uint64_t by_number[1 + MAX_REGISTERS] = { 0 };
	struct cursor values = sample->interrupted;

	for (uint64_t mask = sample->interrupted_mask; mask; mask &= mask - 1)
		by_number[sample->arch->registers.from_perf[__builtin_ctzll(mask)]] =
			cursor_u64(&values);
	memcpy(to, by_number + 1, MAX_REGISTERS * sizeof(uint64_t));
	return MAX_REGISTERS * sizeof(uint64_t);
}

/* The value of the register with that bit, or 0. */
static uint64_t register_of(struct cursor values, uint64_t mask, uint64_t bit)
{
	take_words(&values, (uint64_t)__builtin_popcountll(mask & (bit - 1)));
	return mask & bit ? cursor_u64(&values) : 0;
}

static size_t add_links(const struct perf_sample *sample, uint8_t *to)
{
	const uint64_t bit = sample->arch->registers.perf_link;
	const struct link_registers links = {
		.kernel = register_of(sample->interrupted, sample->interrupted_mask, bit),
		.program = word_size_of(sample) == sample->arch->word_size
				   ? register_of(sample->registers, sample->register_mask, bit)
				   : 0,
	};

	memcpy(to, &links, sizeof(links));
	return sizeof(links);
}

size_t perf_sample_to_message(const struct perf_sample *sample, uint32_t source, uint32_t max_chain,
			      struct sample_message *out)
{
	struct sample_message message = {
		.header = { MESSAGE_SAMPLE, 0, sample->time },
		.weight = sample->period,
		.source = source,
		.domain = HOST_DOMAIN,
		.pid = sample->pid,
		.tid = sample->tid,
		.cpu = sample->cpu,
		.vcpu = NO_NUMBER,
		.mode = sample_mode(sample->misc),
		.inner_frames = 1,
	};
	bool is_own = message.mode == MODE_USER || message.mode == MODE_KERNEL;

	/* The kernel gives 0 for a task that has no pid here. The idle task has no user side. */
	if (is_own && !sample->pid && has_user_side(sample, message.mode)) {
		message.pid = message.tid = NO_NUMBER;
		message.flags |= SAMPLE_OUTSIDE_NAMESPACE;
	} else if (is_own && !sample->pid && sample->in_namespace) {
		message.flags |= SAMPLE_OUTSIDE_NAMESPACE;
	}
	out->addresses[0] = sample->ip;

	const bool has_copy = is_own && can_be_unwound(sample);

	if (is_own)
		add_chain(sample->chain, max_chain, has_copy, &message, out->addresses);

	const uint64_t link = sample->arch->registers.perf_link;
	size_t frames = (size_t)message.inner_frames + message.user_frames;
	size_t size = sizeof(message) + frames * sizeof(uint64_t);

	if (has_copy) {
		message.flags |= SAMPLE_HAS_STACK_COPY;
		size += add_stack_copy(sample, (struct stack_copy *)(out->addresses + frames));
	}
	if (sample->chain.left && (sample->register_mask | sample->interrupted_mask) & link) {
		message.flags |= SAMPLE_HAS_LINKS;
		size += add_links(sample, (uint8_t *)out + size);
	}
	if (message.mode == MODE_KERNEL && sample->interrupted_mask & ~link) {
		message.flags |= SAMPLE_HAS_KERNEL_REGISTERS;
		size += add_kernel_registers(sample, (uint8_t *)out + size);
	}
	message.header.size = (uint32_t)size;
	*out = message;
	return size;
}

static size_t sample_id_size(const struct perf_event_attr *attr)
{
	const uint64_t fields = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
				PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
	size_t count = (size_t)__builtin_popcountll(attr->sample_type & fields);

	return attr->sample_id_all ? count * sizeof(uint64_t) : 0;
}

/*
 * `perf inject` adds ids without asking the kernel for them. An id's size lies where a device's
 * major number would, and no disk has those of SHA-1 and MD5.
 */
static bool starts_with_id_size(struct cursor identity)
{
	uint32_t size = cursor_u32(&identity);

	return size == RECORD_BUILD_ID_BYTES || size == MD5_BYTES;
}

void perf_repair_record(const struct perf_event_attr *attr, struct perf_event_header *header,
			struct cursor *body)
{
	struct cursor rest = *body;

	if (header->type == PERF_RECORD_MMAP || header->type == PERF_RECORD_MMAP2) {
		take_words(&rest, 4); /* task, start, size and offset */
		if (!attr->build_id && !starts_with_id_size(rest))
			header->misc &= (uint16_t)~PERF_RECORD_MISC_MMAP_BUILD_ID;
	} else if (header->type == PERF_RECORD_KSYMBOL) {
		take_words(&rest, 2); /* address, size and kind */

		size_t name = (strlen(cursor_string(&rest)) + 8) & ~(size_t)7;

		if (!rest.failed)
			body->left = MIN(body->left, 16 + name + sample_id_size(attr));
	}
}

static bool parse_mapping(const struct perf_event_header *record, struct cursor *body,
			  struct perf_sideband *sideband)
{
	struct mapping_message mapping = { .header = sideband->header };
	bool executable = !(record->misc & PERF_RECORD_MISC_MMAP_DATA);

	mapping.header.type = MESSAGE_MAPPING;
	mapping.pid = cursor_u32(body);
	mapping.tid = cursor_u32(body);
	mapping.start = cursor_u64(body);
	mapping.size = cursor_u64(body);
	mapping.offset = cursor_u64(body);
	if (record->type == PERF_RECORD_MMAP2 && (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID)) {
		uint8_t size = (uint8_t)cursor_u32(body);

		mapping.build_id.size = MIN(size, RECORD_BUILD_ID_BYTES);
		cursor_read(body, RECORD_BUILD_ID_BYTES, mapping.build_id.bytes);
	} else if (record->type == PERF_RECORD_MMAP2) {
		uint32_t major = cursor_u32(body);

		mapping.device = makedev(major, cursor_u32(body));
		mapping.inode = cursor_u64(body);
		mapping.generation = cursor_u64(body);
	}
	word_if(body, record->type == PERF_RECORD_MMAP2, 0); /* protection and flags */
	sideband->text = cursor_string(body);
	sideband->size = sizeof(sideband->mapping);
	memcpy(sideband->mapping, &mapping, sideband->size);
	return executable && strlen(sideband->text) < MESSAGE_PATH_BYTES;
}

static void parse_kernel_symbol(struct cursor *body, struct perf_sideband *sideband)
{
	struct kernel_symbol_message symbol = { .header = sideband->header,
						.latest = sideband->header.time };

	symbol.header.type = MESSAGE_KERNEL_SYMBOL;
	symbol.address = cursor_u64(body);
	symbol.size = cursor_u32(body);
	symbol.is_bpf = cursor_u16(body) == PERF_RECORD_KSYMBOL_TYPE_BPF;
	symbol.is_removed = cursor_u16(body) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
	sideband->text = cursor_string(body);
	sideband->size = sizeof(sideband->kernel_symbol);
	memcpy(sideband->kernel_symbol, &symbol, sideband->size);
}

bool perf_parse_sideband(const struct perf_event_header *record, uint64_t time, struct cursor body,
			 struct perf_sideband *sideband)
{
	struct task_message *task = &sideband->task;

	*sideband = (struct perf_sideband){ .task.header.time = time, .size = sizeof(*task) };
	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return parse_mapping(record, &body, sideband) && !body.failed;
	case PERF_RECORD_KSYMBOL:
		parse_kernel_symbol(&body, sideband);
		return !body.failed;
	case PERF_RECORD_COMM:
		task->header.type =
			record->misc & PERF_RECORD_MISC_COMM_EXEC ? MESSAGE_EXEC : MESSAGE_COMM;
		task->pid = cursor_u32(&body);
		task->tid = cursor_u32(&body);
		SET_TEXT(task->comm, cursor_string(&body));
		return !body.failed;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		task->header.type = record->type == PERF_RECORD_FORK ? MESSAGE_FORK : MESSAGE_EXIT;
		task->pid = cursor_u32(&body);
		task->parent_pid = cursor_u32(&body);
		task->tid = cursor_u32(&body);
		task->parent_tid = cursor_u32(&body);
		return !body.failed;
	default:
		return false;
	}
}
