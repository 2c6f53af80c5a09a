/* An MPI program for the tests. Its argument names something more for it to do. */
#define _GNU_SOURCE
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_cpus(void) {
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof cpus, &cpus);
  printf("cpus");
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &cpus)) printf(" %d", cpu);
  }
  printf("\n");
}

/* Open MPI knows this only from the locality that the launcher gave it. */
static void print_core_mates(void) {
#ifdef OPEN_MPI
  MPI_Comm core;
  int mates = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, OMPI_COMM_TYPE_CORE, 0, MPI_INFO_NULL, &core);
  MPI_Comm_size(core, &mates);
  printf("core mates %d\n", mates);
#endif
}

static void broadcast_64_mebibytes(void) {
  const int size = 64 << 20;
  char* data = calloc(size, 1);
  MPI_Bcast(data, size, MPI_CHAR, 0, MPI_COMM_WORLD);
  free(data);
}

static void print_program_number(int rank) {
  int* number = NULL;
  int found = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &number, &found);
  printf("rank %d runs program %d\n", rank, found ? *number : -1);
}

/* The children run this too, and meet their parents in the barrier. */
static void spawn_two(char* program, MPI_Comm other_side) {
  char* arguments[] = {"spawn", NULL};
  if (other_side == MPI_COMM_NULL) {
    MPI_Comm_spawn(program, arguments, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other_side,
                   MPI_ERRCODES_IGNORE);
  }
  int others = 0;
  MPI_Barrier(other_side);
  MPI_Comm_remote_size(other_side, &others);
  printf("met %d\n", others);
  MPI_Comm_disconnect(&other_side);
}

int main(int count, char** arguments) {
  int rank = 0;
  int size = 0;
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  static char buffer[BUFSIZ];
  setvbuf(stdout, buffer, _IOLBF,
          sizeof buffer); /* MPICH turns buffering off, and lines would mix. */
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const char* task = count > 1 ? arguments[1] : "";
  if (rank == 1 && strcmp(task, "abort") == 0) MPI_Abort(MPI_COMM_WORLD, 7);
  if (rank == 1 && strcmp(task, "no-finalize") == 0) return 0;
  if (rank == 1 && strcmp(task, "bad-send") == 0) {
    MPI_Send(&rank, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
  }
  if (strcmp(task, "spawn") == 0) {
    MPI_Comm parents;
    MPI_Comm_get_parent(&parents);
    spawn_two(arguments[0], parents);
    return MPI_Finalize();
  }
  if (strcmp(task, "program") == 0) print_program_number(rank);
  if (strcmp(task, "cpus") == 0) print_cpus();
  if (strcmp(task, "core-mates") == 0) print_core_mates();
  if (strcmp(task, "bulk") == 0) broadcast_64_mebibytes();

  int sum = 0;
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);

  /* Each rank reads, straight from memory, what the first rank on its node stored. */
  MPI_Comm node;
  MPI_Win window;
  int on_node = 0;
  int* cell = NULL;
  int unit = 0;
  MPI_Aint bytes = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_size(node, &on_node);
  MPI_Win_allocate_shared(sizeof *cell, sizeof *cell, MPI_INFO_NULL, node, &cell, &window);
  *cell = 100 + rank;
  MPI_Win_fence(0, window);
  MPI_Win_shared_query(window, 0, &bytes, &unit, &cell);
  printf("rank %d of %d: sum %d, %d on node, shared %d\n", rank, size, sum, on_node, *cell);
  MPI_Win_free(&window);
  return MPI_Finalize();
}
