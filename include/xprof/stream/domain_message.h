/* Messages about the life of guests, and about what Xen did for them. See message.h. */
#pragma once

#include <xprof/stream/message.h>

enum {
	MESSAGE_DOMAIN_GONE = MESSAGE_GUEST_FIRST,
	MESSAGE_TALLY,
	MESSAGE_DOM0_TIME,
	MESSAGE_GUEST_OBJECTS, /* see guest_objects.h */
	MESSAGE_DOMAIN_EVENT,
	MESSAGE_BACKENDS, /* see backends_message.h */
};

/* The last message that has this id. Ids are not used again. */
struct domain_gone_message {
	struct message header;
	uint32_t domain;
};

/*
 * One of dom0's vCPUs, by Xen's counts. It may come before the samples of its interval. If it has
 * no domain, its waiting is among its time blocked, so it only weighs samples and is not recorded.
 */
struct dom0_time_message {
	struct message header;
	struct vcpu_time time;
};

struct domain_event_message {
	struct message header;
	uint32_t domain, kind;
	uint8_t fields[]; /* as domain_event_encode gives them */
};

struct domain_event;
struct feed;

/* As feed_try and feed_send, for an event whose time is CLOCK_MONOTONIC. */
MUST_CHECK bool feed_try_domain_event(struct feed *feed, const struct domain_event *event);
void feed_send_domain_event(struct feed *feed, const struct domain_event *event);

enum tally_kind {
	TALLY_VM_EXITS,
	TALLY_HYPERCALLS,
	TALLY_KIND_COUNT,
};

enum operand_kind {
	OPERAND_NONE,
	OPERAND_PORT,
	OPERAND_MSR,
	OPERAND_MMIO,
	OPERAND_KIND_COUNT,
};

/* Events of one code and place, since the last tally of them. */
struct tally_message {
	struct message header;
	uint64_t weight; /* of them all */
	uint64_t ip;	 /* of the guest at an exit; 0 if that is not known */
	uint64_t operand;
	uint32_t operand_kind;
	uint32_t count;
	uint32_t source, domain, vcpu;
	uint32_t kind;
	uint32_t code;
	char name[32];
};
