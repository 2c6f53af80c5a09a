#pragma once

#include <map>
#include <optional>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "rankbind/plan.hpp"

// Options that a site or a user has written once, as TOML.
namespace rankbind {

struct Setting {
  /// As the command line has them. A flag's is "true", and only a list has several.
  Words values;
  /// "FILE:LINE".
  std::string origin;
};

class Settings {
 public:
  /// Those of the site's file, then the user's, then the one in RANKBIND_CONFIG, less those that
  /// would replace a variable of the user's. Throws InputError.
  static Settings from_files(const Environment& environment);

  /// Adds one file's, in place of earlier ones. Throws InputError, with the file and the line.
  void read(std::string_view text, const std::string& path);

  /// Something later gives the option this value. Removes its setting, and any that contradict it.
  void overrule(const std::string& key, std::string_view value = "");
  /// The same for one of the variables in `genv`.
  void overrule_variable(const std::string& name);
  void add(const std::string& key, Setting setting);

  /// By the option's long name, without its dashes.
  [[nodiscard]] const std::map<std::string, Setting>& all() const { return settings_; }
  [[nodiscard]] bool found_a_file() const { return found_a_file_; }

  /// Calls `store` with the setting as an option's value: none for a flag that is set. Adds the
  /// setting's origin to any InputError.
  void apply(const std::string& key, bool is_flag,
             const std::function<void(const std::string&)>& store) const;

  /// What the placement settings ask for.
  [[nodiscard]] Request request() const;
  /// What `genv` sets.
  [[nodiscard]] Environment variables() const;
  /// The file that the settings name, unless RANKBIND_TOPOLOGY overrules them. Otherwise empty.
  [[nodiscard]] std::string topology_file(const Environment& environment) const;
  /// "FILE:LINE sets KEY = VALUE".
  [[nodiscard]] std::string describe(const std::string& key) const;

 private:
  std::map<std::string, Setting> settings_;
  bool found_a_file_ = false;
};

/// The options that a file may set.
Words setting_keys();

}  // namespace rankbind
