/* Prints the CPUs on which a real OpenMP runtime lets its threads run, all together. */
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>

int main(void) {
  cpu_set_t all;
  CPU_ZERO(&all);
#pragma omp parallel
  {
    cpu_set_t own;
    sched_getaffinity(0, sizeof own, &own);
#pragma omp critical
    CPU_OR(&all, &all, &own);
  }
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &all)) printf("%d ", cpu);
  }
  printf("\n");
  return 0;
}
