/* Works out from BTF and symbols where a kernel keeps tasks, modules and mappings. */
#include "layout.h"

#define USUAL_STACK_BYTES (16U << 10)
/* The last of the registers at the top of a task's stack are sp and ss. FRED leaves a gap above. */
#define SAVED_SP_BELOW_TOP 16U
#define FRED_PADDING 16U
#define SAVED_FP_BELOW_SP 120U

static uint32_t find_stack_bytes(const struct kallsyms *symbols)
{
	uint64_t size = kallsyms_address(symbols, "__end_init_stack") -
			kallsyms_address(symbols, "__start_init_stack");

	if (!size)
		size = kallsyms_address(symbols, "__end_init_task") -
		       kallsyms_address(symbols, "__start_init_task");
	return size >= USUAL_STACK_BYTES && size <= PLAN_STACK_MAX_BYTES ? (uint32_t)size
									 : USUAL_STACK_BYTES;
}

/* BTF's place for a variable is the address only while per-CPU addresses count from 0. */
static bool find_per_cpu(const struct kallsyms *symbols, const struct btf *btf, const char *name,
			 uint64_t *address)
{
	uint32_t offset;

	if (kallsyms_find(symbols, name, address))
		return true;
	if (!btf_variable(btf, "fixed_percpu_data", &offset) || offset ||
	    !btf_variable(btf, name, &offset))
		return false;
	*address = offset;
	return true;
}

bool linux_layout_find_task(struct guest_plan *plan, const struct btf *btf)
{
	return btf_offset(btf, "task_struct.tgid", &plan->pid) &&
	       btf_offset(btf, "task_struct.pid", &plan->tid) &&
	       btf_offset(btf, "task_struct.comm", &plan->comm) &&
	       btf_offset(btf, "task_struct.stack", &plan->stack) &&
	       btf_offset(btf, "task_struct.mm", &plan->mm);
}

static bool find_tasks(struct guest_plan *plan, const struct kallsyms *symbols,
		       const struct btf *btf)
{
	uint32_t within = 0;
	bool found = btf_offset(btf, "pcpu_hot.current_task", &within)
			     ? find_per_cpu(symbols, btf, "pcpu_hot", &plan->current_task)
			     : find_per_cpu(symbols, btf, "current_task", &plan->current_task);

	plan->current_task += within;
	return found && linux_layout_find_task(plan, btf) &&
	       btf_offset(btf, "task_struct.thread.sp", &plan->saved_sp);
}

static uint64_t find_switch_count(const struct kallsyms *symbols, const struct btf *btf)
{
	uint64_t queue;
	uint32_t within;

	if (!find_per_cpu(symbols, btf, "runqueues", &queue) ||
	    !btf_offset(btf, "rq.nr_switches", &within))
		return 0;
	return queue + within;
}

static bool find_module_memory(const struct btf *btf, const char *kind, uint32_t *base,
			       uint32_t *size)
{
	uint32_t array, stride, index;

	if (!btf_offset(btf, "module.mem", &array) || !btf_size(btf, "module_memory", &stride) ||
	    !btf_constant(btf, kind, &index) || !btf_offset(btf, "module_memory.base", base) ||
	    !btf_offset(btf, "module_memory.size", size))
		return false;
	*base += array + index * stride;
	*size += array + index * stride;
	return true;
}

static bool find_module_text(struct module_layout *at, const struct btf *btf)
{
	if (btf_offset(btf, "module.core_layout.base", &at->text))
		return btf_offset(btf, "module.core_layout.text_size", &at->text_size) &&
		       btf_offset(btf, "module.init_layout.base", &at->init_text) &&
		       btf_offset(btf, "module.init_layout.text_size", &at->init_text_size);
	return find_module_memory(btf, "MOD_TEXT", &at->text, &at->text_size) &&
	       find_module_memory(btf, "MOD_INIT_TEXT", &at->init_text, &at->init_text_size);
}

static void find_modules(struct module_layout *at, const struct kallsyms *symbols,
			 const struct btf *btf)
{
	at->known = kallsyms_find(symbols, "modules", &at->head) && find_module_text(at, btf) &&
		    btf_offset(btf, "module.list", &at->list) &&
		    btf_offset(btf, "module.name", &at->name) &&
		    btf_offset(btf, "module.state", &at->state) &&
		    btf_offset(btf, "module.kallsyms", &at->kallsyms) &&
		    btf_offset(btf, "mod_kallsyms.symtab", &at->symbols) &&
		    btf_offset(btf, "mod_kallsyms.num_symtab", &at->symbol_count) &&
		    btf_offset(btf, "mod_kallsyms.strtab", &at->strings);
	at->has_orc = btf_offset(btf, "module.arch.num_orcs", &at->orc_count) &&
		      btf_offset(btf, "module.arch.orc_unwind_ip", &at->orc_addresses) &&
		      btf_offset(btf, "module.arch.orc_unwind", &at->orc_entries);
	at->has_build_id = btf_offset(btf, "module.build_id", &at->build_id);
}

static void find_pid_table(struct thread_plan *at, const struct kallsyms *symbols,
			   const struct btf *btf)
{
	uint32_t within;

	if (btf_offset(btf, "pid_namespace.idr.idr_rt.xa_head", &within) &&
	    btf_offset(btf, "xa_node.shift", &at->node_shift) &&
	    btf_offset(btf, "xa_node.slots", &at->node_slots) &&
	    btf_offset(btf, "pid.tasks", &at->pid_task) &&
	    btf_offset(btf, "task_struct.pid_links", &at->pid_link) &&
	    kallsyms_find(symbols, "init_pid_ns", &at->pid_table))
		at->pid_table += within;
}

/* Without on_cpu, which a kernel for one CPU lacks, a thread that runs could pass for asleep. */
static void find_threads(struct thread_plan *at, const struct kallsyms *symbols,
			 const struct btf *btf)
{
	find_pid_table(at, symbols, btf);
	if ((btf_offset(btf, "task_struct.__state", &at->state) ||
	     btf_offset(btf, "task_struct.state", &at->state)) &&
	    btf_offset(btf, "task_struct.on_cpu", &at->on_cpu) &&
	    btf_offset(btf, "task_struct.nvcsw", &at->voluntary) &&
	    btf_offset(btf, "task_struct.nivcsw", &at->involuntary) &&
	    btf_offset(btf, "task_struct.tasks", &at->processes) &&
	    btf_offset(btf, "task_struct.thread_node", &at->threads) &&
	    btf_offset(btf, "task_struct.signal", &at->signal) &&
	    btf_offset(btf, "signal_struct.thread_head", &at->thread_head) &&
	    btf_offset(btf, "mm_struct.pgd", &at->page_table))
		at->first_task = kallsyms_address(symbols, "init_task");
}

void linux_layout_plan_programs(struct linux_layout *layout, const struct kallsyms *symbols,
				const struct btf *btf)
{
	struct guest_plan *plan = &layout->plan;

	plan->has_programs = plan->has_tasks && layout->mappings.known;
	if (plan->has_programs)
		plan->objects = mapping_layout_plan(&layout->mappings);
	if (plan->has_tasks && (layout->switch_return || plan->threads.saved_ip))
		find_threads(&plan->threads, symbols, btf);
}

void linux_layout_init(struct linux_layout *layout, const struct kallsyms *symbols,
		       const struct btf *btf)
{
	struct guest_plan *plan = &layout->plan;
	uint32_t within;

	*layout = (struct linux_layout){ 0 };
	find_modules(&layout->modules, symbols, btf);
	mapping_layout_init(&layout->mappings, symbols, btf);
	bpf_layout_init(&layout->bpf, symbols, btf);

	/* It had the second name until Linux 4.13. */
	plan->kernel_root = kallsyms_address(symbols, "init_top_pgt")
				    ?: kallsyms_address(symbols, "init_level4_pgt");
	plan->stack_bytes = find_stack_bytes(symbols);
	if (btf_offset(btf, "mod_tree_root.root.seq", &within) &&
	    kallsyms_find(symbols, "mod_tree", &plan->modules_stamp))
		plan->modules_stamp += within;
	if (btf_offset(btf, "inactive_task_frame.bp", &layout->switch_bp))
		btf_offset(btf, "inactive_task_frame.ret_addr", &layout->switch_return);
	plan->has_tasks = find_tasks(plan, symbols, btf);
	plan->switches = find_switch_count(symbols, btf);
	plan->bpf_stamp = layout->bpf.tree ? layout->bpf.tree + layout->bpf.stamp : 0;
	linux_layout_plan_programs(layout, symbols, btf);
	plan->mm_id = layout->mappings.id;
	plan->mm_flushes = layout->mappings.flushes;
	plan->mm_users = layout->mappings.users;
	btf_offset(btf, "mm_struct.pgd", &plan->mm_root);
	plan->user_sp = plan->stack_bytes - SAVED_SP_BELOW_TOP -
			(kallsyms_address(symbols, "asm_fred_entrypoint_user") ? FRED_PADDING : 0);
	plan->user_fp = plan->user_sp - SAVED_FP_BELOW_SP;
}
