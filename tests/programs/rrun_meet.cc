// Meets its peers through RapidsMPF's own bootstrap. The tests compile it against NVIDIA's wheels.
#include <cstdio>
#include <cstdlib>
#include <rapidsmpf/bootstrap/bootstrap.hpp>
#include <string>

int main(int count, char** arguments) {
  namespace bootstrap = rapidsmpf::bootstrap;
  const std::string task = count > 1 ? arguments[1] : "";
  const auto context = bootstrap::init();
  if (task == "leave" && context.rank == 1) return 0;

  std::string value(8 << 20, '\n');
  value[1] = '\0';
  if (context.rank == 0) bootstrap::put(context, "address", value);
  // The barrier of its file back end can hang, and so can a rank that outlasts rank 0's files.
  if (task != "files") bootstrap::sync(context);
  const bool same = bootstrap::get(context, "address") == value;
  if (task != "files") bootstrap::barrier(context);
  std::printf("%d/%d %s\n", context.rank, context.nranks, same ? "met" : "got another value");
  std::fflush(stdout);
  if (task == "files") std::_Exit(0);
}
