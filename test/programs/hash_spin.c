/* hash_spin ALGORITHM SECONDS: keeps the module that provides a hash busy. */
#include <linux/if_alg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "spin.h"

static int hash;

static void run(uint64_t count)
{
	static const char data[200000];

	if (write(hash, data, count) < 0) {
		perror("hash");
		exit(1);
	}
}

int main(int argc, char **argv)
{
	struct sockaddr_alg address = { .salg_family = AF_ALG, .salg_type = "hash" };
	int algorithm = socket(AF_ALG, SOCK_SEQPACKET, 0);

	if (argc != 3)
		return 2;
	snprintf((char *)address.salg_name, sizeof(address.salg_name), "%s", argv[1]);
	if (bind(algorithm, (struct sockaddr *)&address, sizeof(address)) < 0) {
		perror(argv[1]);
		return 1;
	}
	hash = accept(algorithm, NULL, NULL);
	spin_for(run, strtod(argv[2], NULL));
	return 0;
}
