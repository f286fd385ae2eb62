/* Finds fields in the first three tasks and in a loaded module, by what they must hold. */
#include "inference.h"

#include <elf.h>

#include <xprof/arch/aarch64_guest.h>

#include "orc_table.h"

#define TASK_BYTES 4096
#define LEAST_STACK_BYTES (8U << 10)
#define MODULE_BYTES 1024
#define MAX_MODULES_TRIED 4
#define MAX_FUNCTION_BYTES (MAX_REFERENCES / 2)

/* Every release begins a module with its state, its links and its name. */
#define MODULE_LIST 8
#define MODULE_NAME 24
#define MODULE_LIVE 0

static uint32_t u32_at(const uint8_t *bytes, size_t offset)
{
	uint32_t value;

	memcpy(&value, bytes + offset, sizeof(value));
	return value;
}

static uint64_t u64_at(const uint8_t *bytes, size_t offset)
{
	uint64_t value;

	memcpy(&value, bytes + offset, sizeof(value));
	return value;
}

/* The idle task, init and kthreadd, each at the index of its pid. */
struct first_tasks {
	uint8_t bytes[3][TASK_BYTES];
};

/* They are the first in the list of all tasks, wherever a task keeps its link. */
static bool read_first_tasks(struct first_tasks *tasks, struct guest_memory *memory, uint32_t comm)
{
	static const char second[] = "kthreadd";

	for (uint32_t at = 0; at < TASK_BYTES; at += 8) {
		const uint64_t init = u64_at(tasks->bytes[0], at);
		const uint64_t kthreadd = guest_memory_u64(memory, init);
		char name[sizeof(second)];

		if (guest_memory_read(memory, kthreadd - at + comm, name, sizeof(name)) &&
		    memcmp(name, second, sizeof(name)) == 0)
			return guest_memory_read(memory, init - at, tasks->bytes[1], TASK_BYTES) &&
			       guest_memory_read(memory, kthreadd - at, tasks->bytes[2],
						 TASK_BYTES);
	}
	return false;
}

/* A task's pid comes just before that of its process. */
static bool has_ids_at(const struct first_tasks *tasks, uint32_t at)
{
	for (uint32_t pid = 0; pid < ARRAY_LEN(tasks->bytes); pid++)
		if (u32_at(tasks->bytes[pid], at) != pid ||
		    u32_at(tasks->bytes[pid], at + 4) != pid)
			return false;
	return true;
}

/* Only the idle task's is part of the kernel's image. */
static bool has_stack_bound_at(const struct first_tasks *tasks, uint32_t at)
{
	for (size_t pid = 0; pid < ARRAY_LEN(tasks->bytes); pid++) {
		const uint64_t stack = u64_at(tasks->bytes[pid], at);

		if (!is_upper_half(stack) || stack % LEAST_STACK_BYTES ||
		    range_has(GUEST_LINUX, stack) != !pid)
			return false;
	}
	return at % 8 == 0;
}

static bool has_top_of_stack_at(const struct first_tasks *tasks, uint32_t at, uint32_t stack)
{
	const uint64_t size = u64_at(tasks->bytes[0], at) - u64_at(tasks->bytes[0], stack);

	for (size_t pid = 1; pid < ARRAY_LEN(tasks->bytes); pid++)
		if (u64_at(tasks->bytes[pid], at) - u64_at(tasks->bytes[pid], stack) != size)
			return false;
	return size >= LEAST_STACK_BYTES && size <= PLAN_STACK_MAX_BYTES;
}

/* Until Linux 4.14 a task also has the top of its stack, further on in thread.sp0. */
static bool has_stack_at(const struct first_tasks *tasks, uint32_t at)
{
	if (!has_stack_bound_at(tasks, at))
		return false;
	for (uint32_t before = 0; before < at; before += 8)
		if (has_top_of_stack_at(tasks, at, before) && has_stack_bound_at(tasks, before))
			return false;
	return true;
}

static bool find_only(const struct first_tasks *tasks,
		      bool (*matches)(const struct first_tasks *tasks, uint32_t at),
		      uint32_t *offset)
{
	size_t count = 0;

	for (uint32_t at = 0; at + 8 <= TASK_BYTES; at += 4) {
		if (matches(tasks, at)) {
			*offset = at;
			count++;
		}
	}
	return count == 1;
}

void infer_tasks(struct guest_plan *plan, struct guest_memory *memory,
		 const struct kallsyms *symbols)
{
	static const char idle_name[] = "swapper";
	struct first_tasks tasks;

	/* The current task is the first thing in pcpu_hot. */
	if ((!kallsyms_find(symbols, "current_task", &plan->current_task) &&
	     !kallsyms_find(symbols, "pcpu_hot", &plan->current_task)) ||
	    !guest_memory_read(memory, kallsyms_address(symbols, "init_task"), tasks.bytes[0],
			       TASK_BYTES))
		return;

	const uint8_t *comm = memmem(tasks.bytes[0], TASK_BYTES, idle_name, strlen(idle_name));

	if (!comm)
		return;
	plan->comm = (uint32_t)(comm - tasks.bytes[0]);
	plan->has_tasks = read_first_tasks(&tasks, memory, plan->comm) &&
			  find_only(&tasks, has_ids_at, &plan->tid) &&
			  find_only(&tasks, has_stack_at, &plan->stack);
	plan->pid = plan->tid + 4;
}

static bool is_list_head(struct guest_memory *memory, uint64_t head)
{
	return range_has(GUEST_LINUX, head) && head % 8 == 0 &&
	       guest_memory_u64(memory, guest_memory_u64(memory, head) + 8) == head &&
	       guest_memory_u64(memory, guest_memory_u64(memory, head + 8)) == head;
}

/* x86 has an address in any 4 bytes, or the distance to it. */
size_t infer_references(struct guest_memory *memory, const struct symtab *functions,
			uint64_t address, uint64_t found[MAX_REFERENCES])
{
	uint8_t code[MAX_FUNCTION_BYTES];
	struct symbol_def function;
	size_t count = 0;

	if (!symtab_find(functions, address, &function) || function.size > sizeof(code) ||
	    !guest_memory_read(memory, function.start, code, function.size))
		return 0;
	if (arch_by_linux_address(address)->elf_machine == EM_AARCH64)
		return aarch64_data_references(cursor_over(code, function.size), function.start,
					       found, MAX_REFERENCES);
	for (size_t at = 0; at + 4 <= function.size; at++) {
		const uint64_t operand = (uint64_t)(int64_t)(int32_t)u32_at(code, at);

		found[count++] = operand;
		found[count++] = function.start + at + 4 + operand;
	}
	return count;
}

/* It is the one list in print_modules. */
uint64_t infer_module_list(struct guest_memory *memory, const struct kallsyms *symbols,
			   const struct symtab *functions)
{
	uint64_t found[MAX_REFERENCES], head = 0;
	const size_t count = infer_references(memory, functions,
					      kallsyms_address(symbols, "print_modules"), found);

	for (size_t i = 0; i < count; i++) {
		if (found[i] == head || !is_list_head(memory, found[i]))
			continue;
		if (head)
			return 0;
		head = found[i];
	}
	return head;
}

/* Until Linux 6.4 a module is one block: its code, then its data, then its symbols. */
struct module_sample {
	uint64_t address;
	uint8_t bytes[MODULE_BYTES + 64];
	struct address_range block;
};

static bool find_block(struct module_layout *at, struct module_sample *module, uint32_t offset)
{
	const uint64_t start = u64_at(module->bytes, offset);
	/* Before Linux 4.5 each size follows that of the init code, which is 0 by now. */
	const bool is_old = !u32_at(module->bytes, offset + 8);
	const uint32_t size = offset + (is_old ? 12 : 8), text_size = offset + (is_old ? 20 : 12);

	module->block = (struct address_range){ start, start + u32_at(module->bytes, size) };
	at->text = offset;
	at->text_size = text_size;
	return range_has(host_arch->addresses.linux_modules, start) &&
	       start % XEN_PAGE_BYTES == 0 && range_has(module->block, module->address) &&
	       u32_at(module->bytes, text_size) &&
	       u32_at(module->bytes, text_size) <= module->address - start;
}

/* The names follow the symbols. */
static bool has_symbols(const struct module_sample *module, uint32_t symbols, uint32_t count,
			uint32_t strings)
{
	const uint64_t first = u64_at(module->bytes, symbols);

	return range_has(module->block, first) && u32_at(module->bytes, count) &&
	       u64_at(module->bytes, strings) ==
		       first + u32_at(module->bytes, count) * sizeof(Elf64_Sym);
}

static bool find_symbols(struct module_layout *at, struct module_sample *module, uint32_t offset)
{
	/* From Linux 4.5 a pointer leads to the three fields, which follow it. */
	if (u64_at(module->bytes, offset) == module->address + offset + 8) {
		at->kallsyms = offset;
		at->symbols = 0;
		at->symbol_count = 8;
		at->strings = 16;
		return has_symbols(module, offset + 8, offset + 16, offset + 24);
	}
	/* Before that, each was followed by its value for when the init code has gone. */
	at->kallsyms = 0;
	at->symbols = offset;
	at->symbol_count = offset + 16;
	at->strings = offset + 24;
	return u64_at(module->bytes, offset) == u64_at(module->bytes, offset + 8) &&
	       has_symbols(module, at->symbols, at->symbol_count, at->strings);
}

/* A count and two tables, of which one follows the other. */
static bool find_orc(struct module_layout *at, struct module_sample *module, uint32_t offset)
{
	const uint64_t count = u32_at(module->bytes, offset);
	const uint64_t addresses = u64_at(module->bytes, offset + 8);
	const uint64_t entries = u64_at(module->bytes, offset + 16);

	at->orc_count = offset;
	at->orc_addresses = offset + 8;
	at->orc_entries = offset + 16;
	return count && range_has(module->block, addresses) && range_has(module->block, entries) &&
	       (entries - addresses - count * sizeof(int32_t) < 8 ||
		addresses - entries - count * ORC_ENTRY_BYTES < 8);
}

typedef bool find_fields_fn(struct module_layout *at, struct module_sample *module,
			    uint32_t offset);

static bool find_once(struct module_layout *at, struct module_sample *module, find_fields_fn *find)
{
	uint32_t count = 0, found = 0;

	for (uint32_t offset = MODULE_NAME; offset < MODULE_BYTES; offset += 8) {
		if (find(at, module, offset)) {
			found = offset;
			count++;
		}
	}
	return count == 1 && find(at, module, found);
}

void infer_modules(struct module_layout *at, struct guest_memory *memory)
{
	uint64_t link = at->head;

	*at = (struct module_layout){ .head = link, .list = MODULE_LIST, .name = MODULE_NAME };
	for (int tries = 0; tries < MAX_MODULES_TRIED && !(at->known && at->has_orc); tries++) {
		struct module_layout found = *at;
		struct module_sample module;

		link = guest_memory_u64(memory, link);
		module.address = link - MODULE_LIST;
		if (link == at->head ||
		    !guest_memory_read(memory, module.address, module.bytes, sizeof(module.bytes)))
			break;
		if (u32_at(module.bytes, 0) != MODULE_LIVE ||
		    !find_once(&found, &module, find_block) ||
		    !find_once(&found, &module, find_symbols))
			continue;
		found.known = true;
		found.has_orc = find_once(&found, &module, find_orc);
		*at = found;
	}
}
