// The least that any program on the end of every ioctl costs.
__attribute__((section("license"))) char license[] = "Dual BSD/GPL";

__attribute__((section("fexit/__x64_sys_ioctl"))) int do_nothing(void* unused) { return 0; }
