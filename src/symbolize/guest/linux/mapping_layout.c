/* Works out from BTF and symbols where a kernel keeps mappings, files and their pages. */
#include "mapping_layout.h"

struct field {
	const char *path;
	uint32_t *offset;
};

static bool find_fields(const struct btf *btf, const struct field *fields, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!btf_offset(btf, fields[i].path, fields[i].offset))
			return false;
	return true;
}

static bool find_mapping_tree(struct mapping_layout *at, const struct btf *btf)
{
	at->has_maple_tree = btf_offset(btf, "mm_struct.mm_mt.ma_root", &at->tree);
	if (at->has_maple_tree)
		return btf_offset(btf, "maple_range_64.slot", &at->leaf_slots) &&
		       btf_offset(btf, "maple_arange_64.slot", &at->branch_slots);
	return btf_offset(btf, "mm_struct.mm_rb", &at->tree) &&
	       btf_offset(btf, "vm_area_struct.vm_rb", &at->node);
}

/* arm64's id is an ASID with its generation, so no two address spaces have the same. */
static bool find_context(struct mapping_layout *at, const struct btf *btf)
{
	const struct field x86[] = {
		{ "mm_struct.context.ctx_id", &at->id },
		{ "mm_struct.context.vdso_image", &at->vdso_image },
		{ "mm_struct.context.tlb_gen", &at->flushes },
		{ "vdso_image.data", &at->vdso_data },
		{ "vdso_image.size", &at->vdso_size },
	};

	return btf_offset(btf, "mm_struct.context.id", &at->id) ||
	       find_fields(btf, x86, ARRAY_LEN(x86));
}

static bool find_modification_time(struct mapping_layout *at, const struct btf *btf)
{
	const struct field forms[][2] = {
		{ { "inode.i_mtime_sec", &at->inode_seconds },
		  { "inode.i_mtime_nsec", &at->inode_nanoseconds } },
		{ { "inode.__i_mtime.tv_sec", &at->inode_seconds },
		  { "inode.__i_mtime.tv_nsec", &at->inode_nanoseconds } },
		{ { "inode.i_mtime.tv_sec", &at->inode_seconds },
		  { "inode.i_mtime.tv_nsec", &at->inode_nanoseconds } },
	};

	for (size_t i = 0; i < ARRAY_LEN(forms); i++)
		if (find_fields(btf, forms[i], ARRAY_LEN(forms[i])))
			return true;
	return false;
}

static void find_page_cache(struct mapping_layout *at, const struct kallsyms *symbols,
			    const struct btf *btf)
{
	const struct field fields[] = {
		{ "address_space.i_pages.xa_head", &at->cached_pages },
		{ "xa_node.shift", &at->cache_shift },
		{ "xa_node.slots", &at->cache_slots },
		{ "page.flags", &at->page_flags },
		{ "page.mapping", &at->page_owner },
	};
	uint32_t bit;

	if (find_fields(btf, fields, ARRAY_LEN(fields)) &&
	    (btf_offset(btf, "folio.index", &at->page_index) ||
	     btf_offset(btf, "page.index", &at->page_index)) &&
	    btf_size(btf, "page", &at->page_bytes) && at->page_bytes &&
	    btf_constant(btf, "PG_uptodate", &bit) && bit < 64)
		at->page_is_filled = UINT64_C(1) << bit;
	at->page_array_base = kallsyms_address(symbols, "vmemmap_base");
	at->direct_map_base = kallsyms_address(symbols, "page_offset_base");
}

static bool find_clock(struct process_layout *at, const struct kallsyms *symbols,
		       const struct btf *btf)
{
	uint32_t within;

	/* Until Linux 6.13 the type of tk_core had no name, but there was a plain copy. */
	if (!btf_offset(btf, "tk_data.timekeeper", &within))
		return kallsyms_find(symbols, "shadow_timekeeper", &at->clock);
	if (!kallsyms_find(symbols, "tk_core", &at->clock) &&
	    !kallsyms_find(symbols, "timekeeper_data", &at->clock))
		return false;
	at->clock += within;
	return true;
}

static void find_processes(struct process_layout *at, const struct kallsyms *symbols,
			   const struct btf *btf)
{
	const struct field fields[] = {
		{ "task_struct.mm", &at->mm },
		{ "task_struct.group_leader", &at->leader },
		{ "task_struct.thread_pid", &at->pid },
		{ "task_struct.start_time", &at->started },
		{ "task_struct.fs", &at->folders },
		{ "task_struct.files", &at->files },
		{ "pid.level", &at->pid_level },
		{ "pid.numbers", &at->pid_numbers },
		{ "fs_struct.root.mnt", &at->root_mount },
		{ "fs_struct.root.dentry", &at->root },
		{ "fs_struct.pwd.dentry", &at->working_folder },
		{ "files_struct.fdt", &at->file_table },
		{ "fdtable.max_fds", &at->file_count },
		{ "fdtable.fd", &at->file_array },
		{ "mount.mnt_mounts", &at->mount_children },
		{ "mount.mnt_child", &at->mount_sibling },
		{ "inode.i_mapping", &at->inode_contents },
		{ "inode.i_sb", &at->inode_system },
		{ "super_block.s_magic", &at->system_magic },
		{ "timekeeper.tkr_mono.base", &at->clock_base },
		{ "timekeeper.tkr_mono.xtime_nsec", &at->clock_fraction },
		{ "timekeeper.tkr_mono.shift", &at->clock_shift },
		{ "timekeeper.offs_real", &at->clock_to_wall },
	};

	at->known = find_fields(btf, fields, ARRAY_LEN(fields)) &&
		    (btf_offset(btf, "dentry.d_children", &at->children) ||
		     btf_offset(btf, "dentry.d_subdirs", &at->children)) &&
		    (btf_offset(btf, "dentry.d_sib", &at->sibling) ||
		     btf_offset(btf, "dentry.d_child", &at->sibling)) &&
		    btf_size(btf, "upid", &at->pid_number_bytes) &&
		    btf_size(btf, "inode", &at->inode_bytes) && find_clock(at, symbols, btf);
}

void mapping_layout_init(struct mapping_layout *at, const struct kallsyms *symbols,
			 const struct btf *btf)
{
	const struct field fields[] = {
		{ "mm_struct.context.vdso", &at->vdso },
		{ "mm_struct.map_count", &at->mapping_count },
		{ "mm_struct.start_code", &at->start_code },
		{ "mm_struct.mm_users", &at->users },
		{ "vm_area_struct.vm_start", &at->start },
		{ "vm_area_struct.vm_end", &at->end },
		{ "vm_area_struct.vm_mm", &at->owner },
		{ "vm_area_struct.vm_flags", &at->flags },
		{ "vm_area_struct.vm_pgoff", &at->page },
		{ "vm_area_struct.vm_file", &at->file },
		{ "file.f_path.dentry", &at->file_dentry },
		{ "file.f_path.mnt", &at->file_mount },
		{ "file.f_inode", &at->file_inode },
		{ "file.f_mapping", &at->contents },
		{ "dentry.d_parent", &at->parent },
		{ "dentry.d_name.name", &at->name },
		{ "dentry.d_name.len", &at->name_length },
		{ "dentry.d_inode", &at->dentry_inode },
		{ "mount.mnt", &at->mount_public },
		{ "mount.mnt.mnt_root", &at->mount_root },
		{ "mount.mnt_parent", &at->mount_parent },
		{ "mount.mnt_mountpoint", &at->mount_point },
		{ "inode.i_ino", &at->inode_number },
		{ "inode.i_size", &at->inode_size },
		{ "inode.i_generation", &at->inode_generation },
	};

	at->known = find_context(at, btf) && find_mapping_tree(at, btf) &&
		    find_fields(btf, fields, ARRAY_LEN(fields)) && find_modification_time(at, btf);
	if (!at->known)
		return;
	if (!btf_offset(btf, "vm_area_struct.vm_lock_seq", &at->lock_stamp))
		at->lock_stamp = 0;
	find_page_cache(at, symbols, btf);
	find_processes(&at->processes, symbols, btf);
}

static uint32_t end_of_last(const uint32_t *offsets, size_t count)
{
	uint32_t last = 0;

	for (size_t i = 0; i < count; i++)
		last = MAX(last, offsets[i]);
	return last + (uint32_t)sizeof(uint64_t);
}

#define BYTES_THROUGH(...)                             \
	end_of_last((const uint32_t[]){ __VA_ARGS__ }, \
		    ARRAY_LEN(((const uint32_t[]){ __VA_ARGS__ })))

static struct object_link to_maple_nodes(enum object_kind from, uint32_t offset, uint32_t count,
					 enum object_kind to)
{
	const uint8_t type = to == OBJECT_LEAF ? MAPLE_LEAF : MAPLE_BRANCH_WITH_GAPS;

	return (struct object_link){ .from = from,
				     .to = to,
				     .offset = offset,
				     .count = (uint8_t)count,
				     .low_bits = MAPLE_NODE_BYTES - 1,
				     .tag_mask = MAPLE_TYPE_MASK << MAPLE_TYPE_SHIFT,
				     .tag = (uint8_t)(type << MAPLE_TYPE_SHIFT) };
}

static struct object_link to_mappings(enum object_kind from, uint32_t offset, uint32_t count,
				      uint32_t within)
{
	return (struct object_link){ .from = from,
				     .to = OBJECT_MAPPING,
				     .offset = offset,
				     .count = (uint8_t)count,
				     .within = within };
}

struct object_plan mapping_layout_plan(const struct mapping_layout *at)
{
	/* A maple node has as many words before its slots as it has slots. */
	const uint32_t branches = at->branch_slots / sizeof(uint64_t);
	const uint32_t leaves = at->leaf_slots / sizeof(uint64_t);
	struct object_plan plan = {
		.mapping_count = at->mapping_count,
		.at_each_sample = !at->flushes,
		.sizes = {
			[OBJECT_SPACE] = BYTES_THROUGH(at->id, at->flushes, at->users, at->tree, at->vdso, at->vdso_image, at->start_code),
			[OBJECT_BRANCH] = MAPLE_NODE_BYTES,
			[OBJECT_LEAF] = MAPLE_NODE_BYTES,
			[OBJECT_MAPPING] = BYTES_THROUGH(at->node + RB_LEFT, at->start, at->end, at->owner, at->flags, at->page, at->file, at->lock_stamp),
			[OBJECT_FILE] = BYTES_THROUGH(at->file_dentry, at->file_mount, at->file_inode, at->contents),
			[OBJECT_INODE] = BYTES_THROUGH(at->inode_number, at->inode_size, at->inode_generation, at->inode_seconds, at->inode_nanoseconds),
		},
		.links = {
			{ .from = OBJECT_MAPPING, .to = OBJECT_FILE, .offset = at->file, .count = 1, .flags = at->flags, .flag = VM_EXEC },
			{ .from = OBJECT_FILE, .to = OBJECT_INODE, .offset = at->file_inode, .count = 1 },
		},
	};

	if (!at->has_maple_tree) {
		plan.links[2] = to_mappings(OBJECT_SPACE, at->tree, 1, at->node);
		plan.links[3] = to_mappings(OBJECT_MAPPING, at->node + RB_RIGHT, 2, at->node);
		return plan;
	}
	plan.links[2] = to_maple_nodes(OBJECT_SPACE, at->tree, 1, OBJECT_BRANCH);
	plan.links[3] = to_maple_nodes(OBJECT_SPACE, at->tree, 1, OBJECT_LEAF);
	plan.links[4] = to_maple_nodes(OBJECT_BRANCH, at->branch_slots, branches, OBJECT_BRANCH);
	plan.links[5] = to_maple_nodes(OBJECT_BRANCH, at->branch_slots, branches, OBJECT_LEAF);
	plan.links[6] = to_mappings(OBJECT_LEAF, at->leaf_slots, leaves, 0);
	return plan;
}
