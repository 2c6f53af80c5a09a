/* mpirun -np 4 ./bind_rank_c */

#include <mpi.h>
#include <rankbind/rankbind.h>
#include <stdio.h>

int main(int argc, char** argv) {
  int device = -1;
  if (rankbind_bind_rank(RANKBIND_ALL, &device) != RANKBIND_OK) {
    fprintf(stderr, "%s\n", rankbind_message());
    return 1;
  }
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  printf("rank %d selects device %d\n", rank, device);
  return MPI_Finalize();
}
