// mpirun -np 4 ./bind_rank_cpp

#include <mpi.h>

#include <iostream>
#include <rankbind/bind.hpp>

int main(int argc, char** argv) {
  rankbind::RankPlan share;
  try {
    share = rankbind::bind_rank();  // Before MPI_Init, which starts threads and chooses NICs.
  } catch (const rankbind::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  for (const auto& warning : share.warnings) std::cerr << warning << '\n';

  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  std::cout << "rank " << rank << " has CPUs " << rankbind::check_binding().cpu_affinity << '\n';
  return MPI_Finalize();
}
