/* guest_hasher ALGORITHM: keeps the kernel busy with that hash. */
#include <linux/if_alg.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct sockaddr_alg address = { .salg_family = AF_ALG, .salg_type = "hash" };
	static char block[1 << 16];
	int family = socket(AF_ALG, SOCK_SEQPACKET, 0);

	if (argc != 2)
		return 2;
	strncpy((char *)address.salg_name, argv[1], sizeof(address.salg_name) - 1);
	if (bind(family, (struct sockaddr *)&address, sizeof(address)) < 0)
		return 1;
	for (int hash = accept(family, NULL, NULL); write(hash, block, sizeof(block)) > 0;)
		;
	return 1;
}
