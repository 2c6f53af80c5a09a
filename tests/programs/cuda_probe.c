/* Prints the PCI address of each device that the CUDA driver shows, in the order of their ordinals.
 * With "hold", it then opens the first, takes 512 MiB of it, and waits to be killed. It shares no
 * code with rankbind. */
#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void* driver;

static void* function(const char* name) {
  void* found = dlsym(driver, name);
  if (found == NULL) {
    fprintf(stderr, "cuda_probe: the driver lacks %s\n", name);
    exit(2);
  }
  return found;
}

static int hold(int device) {
  int (*retain)(void**, int) = function("cuDevicePrimaryCtxRetain");
  int (*make_current)(void*) = function("cuCtxSetCurrent");
  int (*allocate)(unsigned long long*, size_t) = function("cuMemAlloc_v2");
  void* context = NULL;
  unsigned long long memory = 0;
  if (retain(&context, device) != 0 || make_current(context) != 0 ||
      allocate(&memory, 512 << 20) != 0) {
    return 1;
  }
  printf("holding %d\n", getpid());
  fflush(stdout);
  sleep(120);
  return 0;
}

int main(int count, char** arguments) {
  driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == NULL) {
    fprintf(stderr, "cuda_probe: %s\n", dlerror());
    return 2;
  }
  int (*start)(unsigned) = function("cuInit");
  int (*get_device)(int*, int) = function("cuDeviceGet");
  int (*get_address)(char*, int, int) = function("cuDeviceGetPCIBusId");
  int device = 0;
  const int started = start(0) == 0;
  for (int ordinal = 0; started && get_device(&device, ordinal) == 0; ++ordinal) {
    char address[32] = "";
    get_address(address, sizeof address, device);
    for (char* letter = address; *letter != '\0'; ++letter) *letter = (char)tolower(*letter);
    printf("%s%s", ordinal > 0 ? " " : "", address);
  }
  printf("\n");
  if (count < 2 || strcmp(arguments[1], "hold") != 0) return 0;
  return started && get_device(&device, 0) == 0 ? hold(device) : 1;
}
