#pragma once

#include "model/launchers.hpp"

// What a program that was written for NVIDIA's rrun finds, besides the server.
namespace rankbind {

struct RrunOptions {
  /// Otherwise ranks have no RRUN_ variable.
  bool enabled = true;
  /// Where to make the subdirectory in which ranks meet through files.
  std::string directory;
  bool only_files = false;
  bool keep_files = false;
  /// A name that a hand-over gave all of the job's ranks.
  std::string job_key;

  [[nodiscard]] bool uses_files() const { return only_files || !directory.empty(); }
};

/// RapidsMPF's client ends by deleting the directory that it met in, whatever that holds. So a job
/// gets a fresh subdirectory, and never the user's own.
class RrunDirectory {
 public:
  /// Throws InputError.
  explicit RrunDirectory(const RrunOptions& options);
  RrunDirectory(const RrunDirectory&) = delete;
  RrunDirectory& operator=(const RrunDirectory&) = delete;
  ~RrunDirectory();

  void connect(Environment& environment) const;

 private:
  std::string path_;
  bool keep_;
};

/// The same for the tasks of another launcher. They all come to one name, and leave it to the
/// client to make and delete. Throws InputError if they have nothing in common to name it by.
void share_rrun_directory(Environment& environment, const RrunOptions& options,
                          const Membership& outer);

void remove_rrun_variables(Environment& environment);

}  // namespace rankbind
