/* A 32-bit program without a C library: it closes a descriptor that isn't open, and exits. */
void begin(void);
void begin(void)
{
    int result;
    __asm__ volatile("int $0x80" : "=a"(result) : "0"(6), "b"(-1));
    __asm__ volatile("int $0x80" : "=a"(result) : "0"(1), "b"(0));
}
