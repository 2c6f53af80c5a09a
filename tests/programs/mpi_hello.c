/* An MPI program for the tests. With an argument, rank 1 misbehaves in that way. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

int main(int count, char** arguments) {
  int rank = 0;
  int size = 0;
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (count > 1 && rank == 1) {
    if (strcmp(arguments[1], "abort") == 0) MPI_Abort(MPI_COMM_WORLD, 7);
    if (strcmp(arguments[1], "no-finalize") == 0) return 0;
  }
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
