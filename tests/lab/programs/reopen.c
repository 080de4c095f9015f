// Opens a device 20 times and closes it again, as a library that queries devices does. Other files take 15 of
// those contexts' places. It then opens the device until that is refused, and prints how often it could.
// usage: reopen DEVICE
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>

enum { kQueries = 20, kOtherFiles = 2 * 15 };  // A context takes two descriptors.

int main(int argc, char** argv) {
  struct ibv_device** device = argc == 2 ? ibv_get_device_list(NULL) : NULL;
  while (device && *device && strcmp(ibv_get_device_name(*device), argv[1]) != 0) device++;
  if (!device || !*device) return 2;

  struct ibv_context* queried[kQueries];
  for (int index = 0; index < kQueries; index++) {
    if (!(queried[index] = ibv_open_device(*device))) return 1;
  }
  for (int index = 0; index < kQueries; index++) ibv_close_device(queried[index]);
  for (int index = 0; index < kOtherFiles; index++) {
    if (open("/dev/null", O_RDONLY | O_CLOEXEC) < 0) return 1;
  }

  int contexts = 0;
  while (ibv_open_device(*device)) contexts++;
  printf("%d\n", contexts);
  return 0;
}
