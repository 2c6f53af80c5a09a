/* c_api GPU FLAGS COMMAND...: check, bind and check again through the C interface, print the three
 * results, and become COMMAND. */
#include <rankbind/rankbind.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char** arguments) {
  if (count < 4) return 125;
  const int gpu = (int)strtol(arguments[1], NULL, 10);
  const int flags = (int)strtol(arguments[2], NULL, 10);
  fprintf(stderr, "%d ", rankbind_check(gpu, flags));
  fprintf(stderr, "%d ", rankbind_bind(gpu, flags));
  const int after = rankbind_check(gpu, RANKBIND_ALL);
  fprintf(stderr, "%d %s", after, rankbind_message());
  execvp(arguments[3], arguments + 3);
  return 127;
}
