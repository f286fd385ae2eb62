/* Works out from BTF and symbols where a kernel keeps mappings, files and their pages. */
#include "mapping_layout.h"

static bool find_mapping_tree(struct mapping_layout *at, const struct btf *btf)
{
	at->has_maple_tree = btf_offset(btf, "mm_struct.mm_mt.ma_root", &at->tree);
	if (at->has_maple_tree)
		return btf_offset(btf, "maple_range_64.slot", &at->leaf_slots) &&
		       btf_offset(btf, "maple_arange_64.slot", &at->branch_slots);
	return btf_offset(btf, "mm_struct.mm_rb", &at->tree) &&
	       btf_offset(btf, "vm_area_struct.vm_rb", &at->node);
}

void mapping_layout_init(struct mapping_layout *at, const struct kallsyms *symbols,
			 const struct btf *btf)
{
	const struct {
		const char *path;
		uint32_t *offset;
	} fields[] = {
		{ "mm_struct.context.ctx_id", &at->id },
		{ "mm_struct.context.vdso", &at->vdso },
		{ "mm_struct.context.tlb_gen", &at->flushes },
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
		{ "mount.mnt", &at->mount_public },
		{ "mount.mnt.mnt_root", &at->mount_root },
		{ "mount.mnt_parent", &at->mount_parent },
		{ "mount.mnt_mountpoint", &at->mount_point },
		{ "inode.i_ino", &at->inode_number },
		{ "inode.i_size", &at->inode_size },
		{ "inode.i_generation", &at->inode_generation },
		{ "address_space.i_pages.xa_head", &at->cached_pages },
		{ "xa_node.slots", &at->cache_slots },
	};

	at->known = find_mapping_tree(at, btf) && btf_size(btf, "page", &at->page_bytes) &&
		    at->page_bytes;
	for (size_t i = 0; at->known && i < ARRAY_LEN(fields); i++)
		at->known = btf_offset(btf, fields[i].path, fields[i].offset);
	if (!btf_offset(btf, "vm_area_struct.vm_lock_seq", &at->lock_stamp))
		at->lock_stamp = 0;
	if (btf_offset(btf, "vdso_image.data", &at->vdso_data) &&
	    btf_offset(btf, "vdso_image.size", &at->vdso_size))
		at->vdso_image = kallsyms_address(symbols, "vdso_image_64")
					 ?: kallsyms_address(symbols, "vdso64_image");
	at->page_array_base = kallsyms_address(symbols, "vmemmap_base");
	at->direct_map_base = kallsyms_address(symbols, "page_offset_base");
}
