/* Linked with one whole folder of src, to show that it needs only the folders it may use. */
int main(void)
{
	return 0;
}
