/* Opens Xen's interfaces, and asks about domains. */
#include "handles.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <xentoollog.h>

#include <xprof/base/io.h>
#include <xprof/xen/xen.h>

static void log_nothing(struct xentoollog_logger *logger, xentoollog_level level, int errnum,
			const char *context, const char *format, va_list args)
{
	(void)logger, (void)level, (void)errnum, (void)context, (void)format, (void)args;
}

xentoollog_logger xen_silence = { .vmessage = log_nothing };

/* xenfs is seldom mounted in a guest, but Xen's feature bits are always there. */
static bool controls_xen(void)
{
	const unsigned int dom0_feature = 11; /* XENFEAT_dom0 */
	char text[128];

	if (read_line("/proc/xen/capabilities", text, sizeof(text)))
		return strstr(text, "control_d");
	if (!read_line("/sys/hypervisor/properties/features", text, sizeof(text)))
		return true;

	size_t length = strlen(text);

	return strtoul(text + length - MIN(length, 8), NULL, 16) >> dom0_feature & 1;
}

static struct error *check_dom0(void)
{
	char text[128];

	read_line("/sys/hypervisor/type", text, sizeof(text));
	if (strcmp(text, "xen") != 0)
		return error_new(
			"this machine is not a Xen dom0; run xprof there, or leave out the "
			"Xen options");
	if (!controls_xen())
		return error_new("this is a Xen guest, not dom0; run xprof in dom0");
	return NULL;
}

bool xen_is_dom0(void)
{
	AUTO_ERROR struct error *error = check_dom0();

	return !error;
}

static struct error *explain_refusal(const struct xen_handles *handles, int errnum)
{
	int version = xc_version(handles->control, XENVER_version, NULL);

	if (errnum == EACCES)
		return error_new(
			"this xprof's libxenctrl does not match the running Xen %d.%d; build "
			"xprof against that release's libxen-dev",
			version >> 16, version & 0xffff);
	return error_advise(error_system(errnum, "Xen refuses to list domains"),
			    "run xprof in dom0");
}

struct error *xen_handles_init(struct xen_handles *handles)
{
	xc_domaininfo_t info;
	xc_vcpuinfo_t vcpu;

	*handles = (struct xen_handles){ 0 };
	TRY(check_dom0());
	if (!(handles->call = xencall_open(&xen_silence, 0)) ||
	    !(handles->memory = xenforeignmemory_open(&xen_silence, 0)) ||
	    !(handles->control = xc_interface_open(&xen_silence, &xen_silence, 0))) {
		int errnum = errno;

		return error_advise(error_system(errnum, "cannot open Xen's control interface"),
				    errnum == EACCES || errnum == EPERM ? "run as root"
									: "modprobe xen-privcmd");
	}
	/* A sysctl and a domctl, whose versions change apart: 4.20 takes 4.17's first only. */
	if (domain_info(handles, 0, &info) < 0 ||
	    xc_vcpu_getinfo(handles->control, 0, 0, &vcpu) < 0)
		return explain_refusal(handles, errno);
	return NULL;
}

void xen_handles_deinit(struct xen_handles *handles)
{
	xc_interface_close(handles->control);
	xenforeignmemory_close(handles->memory);
	xencall_close(handles->call);
	*handles = (struct xen_handles){ 0 };
}

struct uuid_text uuid_format(const xen_domain_handle_t uuid)
{
	struct uuid_text formatted;
	char *at = formatted.text;

	for (size_t i = 0; i < sizeof(xen_domain_handle_t); i++)
		at += sprintf(at, "%s%02x", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "",
			      uuid[i]);
	return formatted;
}

int domain_info(const struct xen_handles *handles, uint32_t domid, xc_domaininfo_t *info)
{
	int count = xc_domain_getinfolist(handles->control, domid, 1, info);

	/* For an id that is not in use, Xen describes the next one that is. */
	return count < 0 ? -1 : count == 1 && info->domain == domid;
}

static bool describes(const xc_domaininfo_t *info, const struct domain_key *domain)
{
	return info->domain == domain->domid && !(info->flags & XEN_DOMINF_dying) &&
	       memcmp(info->handle, domain->uuid, sizeof(domain->uuid)) == 0;
}

bool domain_key_info(const struct xen_handles *handles, const struct domain_key *domain,
		     xc_domaininfo_t *info)
{
	return domain_info(handles, domain->domid, info) == 1 && describes(info, domain);
}

struct error *domains_list(const struct xen_handles *handles, uint32_t first, domain_info_vec *list)
{
	const unsigned int batch = 64;

	for (list->len = 0;; first = list->data[list->len - 1].domain + 1U) {
		TRY_ALLOC(vec_reserve(list, list->len + batch));

		int found = xc_domain_getinfolist(handles->control, first, batch,
						  list->data + list->len);

		if (found < 0)
			return error_system(errno, "cannot list Xen's domains");
		list->len += (size_t)found;
		if ((unsigned int)found < batch)
			return NULL;
	}
}

/*
 * A guest may come back with both its id and its UUID, but then its clock starts again. Xen reads
 * the clocks without a lock, so they may also step back a little.
 */
bool domain_key_matches(const struct domain_key *domain, uint64_t cpu_time,
			const xc_domaininfo_t *info)
{
	return domain->domid == info->domain && info->cpu_time >= cpu_time / 2 &&
	       memcmp(domain->uuid, info->handle, sizeof(info->handle)) == 0;
}

const xc_domaininfo_t *domain_batch_find(struct domain_batch *batch,
					 const struct xen_handles *handles,
					 const struct domain_key *domain)
{
	if (batch->count <= 0 || domain->domid < batch->domains[0].domain ||
	    domain->domid > batch->domains[batch->count - 1].domain)
		batch->count = xc_domain_getinfolist(handles->control, domain->domid,
						     ARRAY_LEN(batch->domains), batch->domains);
	for (int i = 0; i < batch->count; i++)
		if (describes(&batch->domains[i], domain))
			return &batch->domains[i];
	return NULL;
}

/* Not from sysfs, which prints the id's bytes as a string and so stops at the first zero. */
void hypervisor_build_id(const struct xen_handles *handles, struct build_id *id)
{
	xen_build_id_t *answer =
		xencall_alloc_buffer(handles->call, sizeof(*answer) + BUILD_ID_MAX);

	*id = (struct build_id){ 0 };
	if (!answer)
		return;
	answer->len = BUILD_ID_MAX;

	int size = xencall2(handles->call, __HYPERVISOR_xen_version, XENVER_build_id,
			    (uintptr_t)answer);

	if (size > 0 && size <= BUILD_ID_MAX) {
		id->size = (uint8_t)size;
		memcpy(id->bytes, answer->buf, id->size);
	}
	xencall_free_buffer(handles->call, answer);
}
