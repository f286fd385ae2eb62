/* Opens Xen's interfaces. */
#include "handles.h"

#include <errno.h>
#include <string.h>
#include <xentoollog.h>

#include <xprof/base/io.h>
#include <xprof/xen/xen.h>

#include "probe.h"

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

struct error *xen_handles_init(struct xen_handles *handles)
{
	*handles = (struct xen_handles){ 0 };
	TRY(check_dom0());
	if (!(handles->call = xencall_open(&xen_silence, 0)) ||
	    !(handles->memory = xenforeignmemory_open(&xen_silence, 0))) {
		int errnum = errno;

		return error_advise(error_system(errnum, "cannot open Xen's control interface"),
				    errnum == EACCES || errnum == EPERM ? "run as root"
									: "modprobe xen-privcmd");
	}
	return xen_probe(handles);
}

void xen_handles_deinit(struct xen_handles *handles)
{
	xenforeignmemory_close(handles->memory);
	xencall_close(handles->call);
	*handles = (struct xen_handles){ 0 };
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
