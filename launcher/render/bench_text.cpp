#include "render/bench_text.hpp"

#include <map>

#include "base/json.hpp"
#include "base/messages.hpp"
#include "render/table.hpp"

namespace rankbind {
namespace {

template <typename Cell>
std::string matrix(const char* title, const std::vector<Cell>& cells, Reading Cell::*quantity,
                   const char* row_name, int Cell::*row) {
  if (cells.empty()) return "";
  NodeSet columns;
  std::map<int, std::map<int, std::string>> texts;
  for (const Cell& cell : cells) {
    columns.insert(cell.memory_node);
    texts[cell.*row][cell.memory_node] =
        fmt::format("{:.1f}{}", (cell.*quantity).median, cell.planned ? "*" : "");
  }
  std::vector<Words> rows{{"MEMORY OF NODE"}};
  for (const int node : columns.ids()) rows[0].push_back(std::to_string(node));
  for (auto& [id, by_node] : texts) {
    Words& line = rows.emplace_back(Words{fmt::format("{} {}", row_name, id)});
    for (const int node : columns.ids()) line.push_back(by_node[node]);
  }
  return fmt::format("{}\n{}\n", title, format_table(std::move(rows)));
}

Json reading_json(const Reading& reading) {
  return {{"median", reading.median}, {"low", reading.low}, {"high", reading.high}};
}

}  // namespace

std::string bench_text(const BenchResult& result) {
  const auto& [memory, copies] = std::tie(result.memory, result.copies);
  constexpr const char* cores = "cores of node";
  std::string text =
      matrix("Memory bandwidth, GB/s", memory, &MemoryCell::bandwidth, cores,
             &MemoryCell::cpu_node) +
      matrix("Memory latency, ns", memory, &MemoryCell::latency, cores, &MemoryCell::cpu_node) +
      matrix("Host to device, GB/s", copies, &CopyCell::to_device, "GPU", &CopyCell::gpu) +
      matrix("Device to host, GB/s", copies, &CopyCell::from_device, "GPU", &CopyCell::gpu);
  text += "* is what the plan gives a rank.";
  if (!result.confirmed_nodes.empty()) {
    text +=
        fmt::format(" The kernel confirmed the pages on node {}.", result.confirmed_nodes.str());
  }
  text += '\n';
  for (const auto& note : result.notes) text += fmt::format("note: {}\n", printable(note));
  for (const auto& sentence : result.verdict) text += sentence + '\n';
  return text;
}

std::string bench_json(const BenchResult& result) {
  Json memory = Json::array();
  for (const MemoryCell& cell : result.memory) {
    memory.push_back({{"cpu_node", cell.cpu_node},
                      {"memory_node", cell.memory_node},
                      {"threads", cell.threads},
                      {"planned", cell.planned},
                      {"bandwidth_gb_s", reading_json(cell.bandwidth)},
                      {"latency_ns", reading_json(cell.latency)}});
  }
  Json copies = Json::array();
  for (const CopyCell& cell : result.copies) {
    copies.push_back({{"gpu", cell.gpu},
                      {"memory_node", cell.memory_node},
                      {"planned", cell.planned},
                      {"to_device_gb_s", reading_json(cell.to_device)},
                      {"from_device_gb_s", reading_json(cell.from_device)}});
  }
  return to_text({{"schema", json_schema},
                  {"host", host_name()},
                  {"buffer_bytes", result.buffer_bytes},
                  {"confirmed_nodes", result.confirmed_nodes.ids()},
                  {"memory", memory},
                  {"copies", copies},
                  {"verdict", result.verdict},
                  {"notes", result.notes},
                  {"warnings", result.warnings}}) +
         '\n';
}

}  // namespace rankbind
