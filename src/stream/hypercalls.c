/* Tables of Xen's hypercalls, and of the operations of those that take one first. */
#include <xprof/stream/hypercalls.h>

/* A debug build of Xen leaves this in the arguments of a hypercall that has returned. */
#define CLOBBERED 0xdeadf00d

/* clang-format off */
static const char *const hypercalls[] = {
	[0] = "set_trap_table", [1] = "mmu_update", [2] = "set_gdt", [3] = "stack_switch",
	[4] = "set_callbacks", [5] = "fpu_taskswitch", [6] = "sched_op_compat",
	[7] = "platform_op", [8] = "set_debugreg", [9] = "get_debugreg",
	[10] = "update_descriptor", [12] = "memory_op", [13] = "multicall",
	[14] = "update_va_mapping", [15] = "set_timer_op", [16] = "event_channel_op_compat",
	[17] = "xen_version", [18] = "console_io", [19] = "physdev_op_compat",
	[20] = "grant_table_op", [21] = "vm_assist", [22] = "update_va_mapping_otherdomain",
	[23] = "iret", [24] = "vcpu_op", [25] = "set_segment_base", [26] = "mmuext_op",
	[27] = "xsm_op", [28] = "nmi_op", [29] = "sched_op", [30] = "callback_op",
	[31] = "xenoprof_op", [32] = "event_channel_op", [33] = "physdev_op", [34] = "hvm_op",
	[35] = "sysctl", [36] = "domctl", [37] = "kexec_op", [38] = "tmem_op", [39] = "argo_op",
	[40] = "xenpmu_op", [41] = "dm_op", [42] = "hypfs_op", [48] = "mca",
	[49] = "paging_domctl_cont",
};

static const char *const memory_ops[HYPERCALL_OPERATIONS] = {
	[0] = "increase_reservation", [1] = "decrease_reservation", [2] = "maximum_ram_page",
	[3] = "current_reservation", [4] = "maximum_reservation", [5] = "machphys_mfn_list",
	[6] = "populate_physmap", [7] = "add_to_physmap", [9] = "memory_map",
	[10] = "machine_memory_map", [11] = "exchange", [12] = "machphys_mapping",
	[13] = "set_memory_map", [14] = "maximum_gpfn", [15] = "remove_from_physmap",
	[16] = "set_pod_target", [17] = "get_pod_target", [18] = "get_sharing_freed_pages",
	[19] = "get_sharing_shared_pages", [20] = "paging_op", [21] = "access_op",
	[22] = "sharing_op", [23] = "add_to_physmap_batch", [24] = "claim_pages",
	[25] = "machphys_compat_mfn_list", [26] = "get_vnumainfo",
	[27] = "reserved_device_memory_map", [28] = "acquire_resource",
};

static const char *const grant_ops[HYPERCALL_OPERATIONS] = {
	[0] = "map_grant_ref", [1] = "unmap_grant_ref", [2] = "setup_table", [3] = "dump_table",
	[4] = "transfer", [5] = "copy", [6] = "query_size", [7] = "unmap_and_replace",
	[8] = "set_version", [9] = "get_status_frames", [10] = "get_version",
	[11] = "swap_grant_ref", [12] = "cache_flush",
};

static const char *const vcpu_ops[HYPERCALL_OPERATIONS] = {
	[0] = "initialise", [1] = "up", [2] = "down", [3] = "is_up", [4] = "get_runstate_info",
	[5] = "register_runstate_memory_area", [6] = "set_periodic_timer",
	[7] = "stop_periodic_timer", [8] = "set_singleshot_timer", [9] = "stop_singleshot_timer",
	[10] = "register_vcpu_info", [11] = "send_nmi", [12] = "get_physid",
	[13] = "register_vcpu_time_memory_area", [14] = "register_runstate_phys_area",
	[15] = "register_vcpu_time_phys_area",
};

static const char *const sched_ops[HYPERCALL_OPERATIONS] = {
	[0] = "yield", [1] = "block", [2] = "shutdown", [3] = "poll", [4] = "remote_shutdown",
	[5] = "shutdown_code", [6] = "watchdog", [7] = "pin_override",
};

static const char *const event_ops[HYPERCALL_OPERATIONS] = {
	[0] = "bind_interdomain", [1] = "bind_virq", [2] = "bind_pirq", [3] = "close", [4] = "send",
	[5] = "status", [6] = "alloc_unbound", [7] = "bind_ipi", [8] = "bind_vcpu", [9] = "unmask",
	[10] = "reset", [11] = "init_control", [12] = "expand_array", [13] = "set_priority",
	[14] = "reset_cont",
};

static const char *const physdev_ops[HYPERCALL_OPERATIONS] = {
	[5] = "irq_status_query", [6] = "set_iopl", [7] = "set_iobitmap", [8] = "apic_read",
	[9] = "apic_write", [10] = "alloc_irq_vector", [11] = "free_irq_vector", [12] = "eoi",
	[13] = "map_pirq", [14] = "unmap_pirq", [15] = "manage_pci_add", [16] = "manage_pci_remove",
	[17] = "pirq_eoi_gmfn_v1", [19] = "restore_msi", [20] = "manage_pci_add_ext",
	[21] = "setup_gsi", [23] = "get_free_pirq", [24] = "pci_mmcfg_reserved",
	[25] = "pci_device_add", [26] = "pci_device_remove", [27] = "restore_msi_ext",
	[28] = "pirq_eoi_gmfn_v2", [29] = "dbgp_op", [30] = "prepare_msix", [31] = "release_msix",
	[32] = "pci_device_reset",
};

static const char *const hvm_ops[HYPERCALL_OPERATIONS] = {
	[0] = "set_param", [1] = "get_param", [2] = "set_pci_intx_level", [3] = "set_isa_irq_level",
	[4] = "set_pci_link_route", [5] = "flush_tlbs", [9] = "pagetable_dying", [10] = "get_time",
	[11] = "xentrace", [12] = "set_mem_access", [13] = "get_mem_access", [15] = "get_mem_type",
	[23] = "set_evtchn_upcall_vector", [24] = "guest_request_vm_event", [25] = "altp2m",
};
/* clang-format on */

/* Above the mask, Xen notes how far a preempted call had got. */
static const struct {
	const char *const *names;
	uint32_t mask;
} operations[ARRAY_LEN(hypercalls)] = {
	[12] = { memory_ops, 0x3f },	  [20] = { grant_ops, 0xfff },
	[24] = { vcpu_ops, UINT32_MAX },  [29] = { sched_ops, UINT32_MAX },
	[32] = { event_ops, UINT32_MAX }, [33] = { physdev_ops, UINT32_MAX },
	[34] = { hvm_ops, UINT32_MAX },
};

const char *hypercall_known_name(uint64_t number)
{
	return number < ARRAY_LEN(hypercalls) ? hypercalls[number] : NULL;
}

const char *hypercall_operation_name(uint64_t number, uint32_t argument, uint32_t *operation)
{
	if (number >= ARRAY_LEN(operations) || !operations[number].names || argument == CLOBBERED)
		return NULL;
	*operation = argument & operations[number].mask;
	return *operation < HYPERCALL_OPERATIONS ? operations[number].names[*operation] : NULL;
}
