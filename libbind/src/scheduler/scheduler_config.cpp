#include <fcntl.h>
#include <unistd.h>

#include <limits>

#include "base/choices.hpp"
#include "base/json.hpp"
#include "base/lists.hpp"
#include "os/files.hpp"
#include "os/kernel.hpp"
#include "scheduler/device_chooser.hpp"

namespace rankbind {
namespace {

template <typename Config, typename Visit>
void for_each_field(Config& config, Visit visit) {
  visit("num_devices", config.num_devices);
  visit("strategy", config.strategy);
  visit("max_queue_depth", config.max_queue_depth);
  visit("utilization_sample_interval_ms", config.utilization_sample_interval_ms);
  visit("device_affinity", config.device_affinity);
  visit("overload_threshold", config.overload_threshold);
  visit("adaptive_warmup_tasks", config.adaptive_warmup_tasks);
  visit("async_execution", config.async_execution);
  visit("device_memory_budget_mb", config.device_memory_budget_mb);
}

/// Returns what the value should have been, or null if it is that.
const char* read_value(const Json& value, int& field) {
  if (!value.is_number_unsigned() || value.get<std::uint64_t>() > std::numeric_limits<int>::max()) {
    return "a whole number from 0 to 2147483647";
  }
  field = value;
  return nullptr;
}
const char* read_value(const Json& value, bool& field) {
  if (value.is_boolean()) field = value;
  return value.is_boolean() ? nullptr : "true or false";
}
const char* read_value(const Json& value, double& field) {
  if (value.is_number()) field = value;
  return value.is_number() ? nullptr : "a number";
}
const char* read_value(const Json& value, Strategy& field) {
  if (value.is_string()) field = parse_choice<Strategy>(value.get<std::string>());
  return value.is_string() ? nullptr : "the name of a strategy";
}

SchedulerConfig read_config(const Json& document) {
  if (!document.is_object()) reject("it is not a JSON object");
  if (document.value("schema", Json(json_schema)) != json_schema) {
    reject("its schema, {}, is not {}; it may be from a newer rankbind",
           to_text(document["schema"]), json_schema);
  }
  SchedulerConfig config;
  Words keys{"schema"};
  for_each_field(config, [&](const char* key, auto& field) {
    keys.emplace_back(key);
    const char* wanted = document.contains(key) ? read_value(document[key], field) : nullptr;
    if (wanted != nullptr) {
      reject("{} must be {}, not {}", key, wanted, quote(to_text(document[key])));
    }
  });
  for (const auto& item : document.items()) {
    if (!contains(keys, item.key())) {
      reject("unknown key {}{}", quote(item.key()), suggestion(item.key(), keys));
    }
  }
  check_config(config);
  return config;
}

}  // namespace

void check_config(const SchedulerConfig& config) {
  for_each_field(config, []<typename Field>(const char* key, const Field& field) {
    if constexpr (std::is_same_v<Field, int>) {
      if (field < 0) reject("{} must not be negative", key);
    }
  });
  if (config.max_queue_depth < 1) reject("max_queue_depth must be at least 1");
  if (!(config.overload_threshold >= 0 && config.overload_threshold <= 1)) {
    reject("overload_threshold must be from 0 to 1");
  }
}

SchedulerConfig SchedulerConfig::from_json(std::string_view text) {
  return read_json(text, "bad scheduler settings", read_config);
}

std::string SchedulerConfig::to_json() const {
  check_config(*this);
  Json document{{"schema", json_schema}};
  for_each_field(*this, [&]<typename Field>(const char* key, const Field& field) {
    if constexpr (std::is_enum_v<Field>) {
      document[key] = name_of(field);
    } else {
      document[key] = field;
    }
  });
  return to_text(document, 2);
}

SchedulerConfig SchedulerConfig::load(const std::string& path) {
  const std::string text = read_user_file(path, "scheduler settings", std::size_t{1} << 20);
  return read_json(text, "bad scheduler settings in " + quote(path), read_config);
}

void SchedulerConfig::save(const std::string& path) const {
  const std::string text = to_json() + '\n';
  const std::string draft = fmt::format("{}.{}", path, kernel::thread_id());
  const Fd file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file && write_all(file.get(), text) && fsync(file.get()) == 0 &&
      rename(draft.c_str(), path.c_str()) == 0) {
    return;
  }
  const int error = errno;
  if (file) unlink(draft.c_str());
  throw SystemError(error, "cannot save " + quote(path));
}

}  // namespace rankbind
