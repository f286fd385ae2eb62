/* Makes one hypercall for ever: it sends an event on a channel that nobody has bound. */
#include <fcntl.h>
#include <stdint.h>
#include <sys/ioctl.h>

typedef uint16_t domid_t;

#include <xen/evtchn.h>

int main(void)
{
	const int events = open("/dev/xen/evtchn", O_RDWR);
	const int port = ioctl(events, IOCTL_EVTCHN_BIND_UNBOUND_PORT,
			       &(struct ioctl_evtchn_bind_unbound_port){ 0 });
	struct ioctl_evtchn_notify notify = { (unsigned int)port };

	while (port >= 0 && ioctl(events, IOCTL_EVTCHN_NOTIFY, &notify) == 0)
		continue;
	return 1;
}
