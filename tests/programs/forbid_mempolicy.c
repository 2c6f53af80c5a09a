/* Runs a command under a seccomp filter that refuses memory policies, as Docker's default does.
 * With --break first, set_mempolicy alone fails, and with an error that is no refusal.
 * With --enosys, the calls fail as on a kernel that was built without NUMA. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char** arguments) {
  const int broken = count > 1 && strcmp(arguments[1], "--break") == 0;
  const int absent = count > 1 && strcmp(arguments[1], "--enosys") == 0;
  arguments += broken + absent;
  count -= broken + absent;
  struct sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_get_mempolicy, broken ? 2 : 3, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_set_mempolicy, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mbind, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (broken   ? EIO
                                                     : absent ? ENOSYS
                                                              : EPERM)),
  };
  const struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
  if (count > 1 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0) {
    execvp(arguments[1], arguments + 1);
  }
  perror("forbid_mempolicy");
  return 125;
}
