// The least that any program on the end of every ioctl costs.
__attribute__((section("license"))) char LICENSE[] = "Dual BSD/GPL";

__attribute__((section("fexit/__x64_sys_ioctl"))) int do_nothing(void* unused) { return 0; }
