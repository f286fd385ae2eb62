/* Output through the ring that xenconsoled reads. */
#include "guest.h"

#include <xen/event_channel.h>
#include <xen/io/console.h>

static volatile struct xencons_interface *ring;
static struct evtchn_send notification;

void console_init(void *page, uint32_t event_port)
{
	ring = page;
	notification.port = event_port;
}

void console_write(const char *text)
{
	for (; *text; text++) {
		ring->out[ring->out_prod % sizeof(ring->out)] = *text;
		ring->out_prod++;
	}
	hypercall(__HYPERVISOR_event_channel_op, EVTCHNOP_send, (uintptr_t)&notification, 0);
}
