#include "commands/commands.hpp"

int main(int count, char** arguments) {
  return rankbind::rankbind_main({arguments + 1, arguments + count});
}
