/* Prints one line of JSON: this process's binding as /proc reports it, and some variables.
 * It shares no code with rankbind. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

extern char** environ;

static void print_text(const char* text, size_t size) {
  putchar('"');
  for (size_t i = 0; i < size; ++i) {
    const unsigned char letter = text[i];
    printf(letter < ' ' || letter == '"' || letter == '\\' ? "\\u%04x" : "%c", letter);
  }
  putchar('"');
}

static void print_rest_of_line(const char* path, const char* prefix) {
  char line[4096];
  const char* rest = "";
  FILE* file = fopen(path, "r");
  while (file != NULL && *rest == '\0' && fgets(line, sizeof line, file) != NULL) {
    if (strncmp(line, prefix, strlen(prefix)) == 0) rest = line + strlen(prefix);
  }
  print_text(rest, strcspn(rest, "\n"));
  if (file != NULL) fclose(file);
}

/* mpirun and srun tear long lines, so only these are printed. */
static int is_wanted(const char* entry) {
  static const char* const prefixes[] = {"RANK",    "RRUN_",  "LOCAL_",        "WORLD_",
                                         "MASTER_", "GROUP_", "CUDA_V",        "UCX_NET",
                                         "OMP_NUM", "PMI_FD", "SLURM_STEP_ID", "TEST_"};
  for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; ++i) {
    if (strstr(entry, prefixes[i]) == entry) return strstr(entry, "RANKBIND_PLAN=") != entry;
  }
  return 0;
}

int main(int count, char** arguments) {
  static char buffer[1 << 20];
  setvbuf(stdout, buffer, _IOFBF, sizeof buffer);

  /* The pages at either end keep the mapping apart from its neighbours. */
  const size_t page = sysconf(_SC_PAGESIZE);
  char* start = mmap(NULL, 66 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED || mprotect(start + page, 64 * page, PROT_READ | PROT_WRITE) != 0) {
    return 1;
  }
  memset(start + page, 1, 64 * page);
  char address[32];
  snprintf(address, sizeof address, "%lx ", (unsigned long)(start + page));

  printf("{\"pid\": %d, \"cpus\": ", getpid());
  print_rest_of_line("/proc/self/status", "Cpus_allowed_list:\t");
  printf(", \"numa_maps\": ");
  print_rest_of_line("/proc/self/numa_maps", address);
  printf(", \"host\": ");
  print_rest_of_line("/proc/sys/kernel/hostname", "");
  printf(", \"arguments\": [");
  for (int i = 1; i < count; ++i) {
    if (i > 1) printf(", ");
    print_text(arguments[i], strlen(arguments[i]));
  }
  printf("], \"env\": {");
  const char* separator = "";
  for (char** entry = environ; *entry != NULL; ++entry) {
    const size_t name = strcspn(*entry, "=");
    if (!is_wanted(*entry)) continue;
    printf("%s", separator);
    separator = ", ";
    print_text(*entry, name);
    printf(": ");
    print_text(*entry + name + 1, strlen(*entry + name + 1));
  }
  printf("}}\n");
  return 0;
}
