// mpirun -np 4 ./bind_rank_cuda

#include <cuda_runtime.h>

#include <cstdio>
#include <rankbind/bind.hpp>

int main() {
  const auto share = rankbind::bind_rank();  // Before any CUDA call: it sets the GPU mask.
  char address[32] = "";
  const int device = share.device.value_or(0);
  cudaError_t status = cudaSetDevice(device);
  if (status == cudaSuccess) status = cudaDeviceGetPCIBusId(address, sizeof address, device);
  if (status != cudaSuccess) {
    std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
    return 1;
  }
  std::printf("rank %d has CPUs %s and the GPU at %s\n", share.rank, share.cpus.str().c_str(),
              address);
}
