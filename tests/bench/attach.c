// Attaches the first program of a BPF object, says so, and waits to be killed.
// usage: attach OBJECT
#include <bpf/libbpf.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char** argv) {
  struct bpf_object* object = argc == 2 ? bpf_object__open(argv[1]) : NULL;
  if (object == NULL || bpf_object__load(object) != 0) return 1;
  if (bpf_program__attach(bpf_object__next_program(object, NULL)) == NULL) return 1;
  puts("attached");
  fflush(stdout);
  return pause();
}
