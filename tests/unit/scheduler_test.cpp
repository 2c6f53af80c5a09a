#include "rankbind/scheduler.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <latch>
#include <thread>

#include "machines.hpp"
#include "rankbind/gpus.hpp"
#include "scheduler/device_chooser.hpp"

namespace rankbind {
namespace {

using namespace testing;

/// The devices of `count` tasks, none of which finishes.
std::vector<int> deal(DeviceChooser& chooser, std::vector<Candidate> devices, int count,
                      const std::string& key = "") {
  std::vector<int> chosen;
  while (std::ssize(chosen) < count) {
    ++devices[chosen.emplace_back(chooser.choose(devices, key))].pending;
  }
  return chosen;
}

std::vector<int> deal(const SchedulerConfig& config, const std::vector<Candidate>& devices,
                      int count, const std::string& key = "") {
  DeviceChooser chooser(config, static_cast<int>(devices.size()));
  return deal(chooser, devices, count, key);
}

TEST(DeviceChooser, EachStrategyHasItsOwnMeasure) {
  const std::vector<Candidate> devices{{0, 2, 24, 0.5}, {1, 0, 2, 0.6}, {2, 3, 8, 0.1}};
  EXPECT_THAT(deal({.strategy = Strategy::round_robin}, devices, 4), ElementsAre(0, 1, 2, 0));
  EXPECT_THAT(deal({.strategy = Strategy::least_utilized}, devices, 2), Each(2));
  EXPECT_THAT(deal({.strategy = Strategy::shortest_queue}, devices, 3), ElementsAre(1, 1, 0));
  EXPECT_THAT(deal({.strategy = Strategy::weighted_capacity}, devices, 9), Each(0));
}

TEST(DeviceChooser, AdaptiveFollowsRunTimesAfterItsWarmUp) {
  DeviceChooser chooser({.strategy = Strategy::adaptive, .adaptive_warmup_tasks = 3}, 2);
  chooser.record(0, 3.5);
  chooser.record(1, 1);
  EXPECT_THAT(deal(chooser, {{0}, {1}}, 4), ElementsAre(0, 1, 0, 1));
  chooser.record(1, 1);
  EXPECT_THAT(deal(chooser, {{0}, {1}}, 4), ElementsAre(1, 1, 1, 0));
}

TEST(DeviceChooser, AKeyKeepsItsDeviceUntilThatIsOverloaded) {
  EXPECT_THAT(deal({}, {{0}, {1}}, 3, "key"), Each(0));
  EXPECT_THAT(deal({.device_affinity = false}, {{0}, {1}}, 3, "key"), ElementsAre(0, 1, 0));
  EXPECT_THAT(deal({.max_queue_depth = 4, .overload_threshold = 0.3}, {{0}, {1}}, 3, "key"),
              ElementsAre(0, 0, 1));
}

TEST(DeviceChooser, AnOverloadedDeviceIsTheLastResort) {
  EXPECT_THAT(deal({}, {{0, 0, 1, 0.9}, {1, 0, 1, 0.8}}, 2), Each(1));
  EXPECT_THAT(deal({.overload_threshold = 0.7}, {{0, 0, 1, 0.9}, {1, 0, 1, 0.8}}, 2),
              ElementsAre(0, 1));
}

TEST(SchedulerConfig, SurvivesJsonAndRefusesMistakes) {
  const SchedulerConfig config{3, Strategy::adaptive, 5, 7, false, 0.5, 9, false, 11};
  EXPECT_EQ(SchedulerConfig::from_json(config.to_json()), config);
  EXPECT_EQ(SchedulerConfig::from_json("{}"), SchedulerConfig{});
  for (const auto& mistake : std::map<std::string, std::string>{
           {R"({"num_device": 1})", "did you mean 'num_devices'"},
           {R"({"num_devices": 1.5})", "num_devices must be a whole number"},
           {R"({"max_queue_depth": 0})", "at least 1"},
           {R"({"strategy": "fastest"})", "is not one of"},
           {R"({"overload_threshold": 85})", "from 0 to 1"},
           {R"({"schema": 2})", "newer"},
           {"[]", "not a JSON object"}}) {
    EXPECT_THAT([&] { SchedulerConfig::from_json(mistake.first); }, Rejects(mistake.second));
  }
}

TEST(Slots, RateModelsByWholeWordsAndOthersByMemory) {
  for (const auto& [model, slots] : std::map<std::string, int>{{"Tesla K80", 2},
                                                               {"GeForce GTX 1080 Ti", 2},
                                                               {"Tesla P40", 4},
                                                               {"Tesla P100-PCIE-16GB", 8},
                                                               {"tesla v100-sxm2", 16},
                                                               {"NVIDIA A100-SXM4-80GB", 24},
                                                               {"RTX A1000", 2},
                                                               {"Quadro P400", 2}}) {
    EXPECT_EQ(slots_of_model(model), slots) << model;
  }
  EXPECT_EQ(slots_of_model("Instinct MI300X", 192ULL << 30), 96);
  EXPECT_THAT(models_with_slots(40),
              ElementsAre("H100", "H800", "H20", "GH200", "MI300A", "GB10", "H200", "B200", "GB200",
                          "MI300X", "MI325X", "B300", "GB300", "MI350X", "MI355X"));
  EXPECT_TRUE(std::ranges::is_sorted(models_with_slots(0), {},
                                     [](auto& model) { return slots_of_model(model); }));
}

/// With every GPU hidden, devices are shares of the cores, on any machine.
class Scheduling : public Test {
 protected:
  static void SetUpTestSuite() {
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    setenv("ROCR_VISIBLE_DEVICES", "", 1);
    setenv("ZE_AFFINITY_MASK", "999", 1);
  }

  std::latch gate{1};
  std::function<void(int)> blocked = [this](int) { gate.wait(); };
};

TEST_F(Scheduling, RejectsOnlyWhenEveryDeviceIsFull) {
  Scheduler scheduler({.num_devices = 3, .max_queue_depth = 2});
  for (int task = 0; task < 6; ++task) scheduler.submit(blocked, {.key = "one key"});
  EXPECT_THROW(scheduler.submit(blocked), SchedulerFull);
  gate.count_down();
  scheduler.wait();
  EXPECT_THAT(scheduler.stats(), AllOf(SizeIs(3), Each(Field(&DeviceStats::finished, 2))));
}

TEST_F(Scheduling, KeepsToTheMemoryBudget) {
  Scheduler scheduler({.num_devices = 1, .device_memory_budget_mb = 100});
  scheduler.submit(blocked, {.memory_mb = 70});
  EXPECT_THROW(scheduler.submit(blocked, {.memory_mb = 40}), SchedulerFull);
  EXPECT_THROW(scheduler.submit(blocked, {.memory_mb = 101}), InputError);
  gate.count_down();
  scheduler.wait();
  EXPECT_NO_THROW(scheduler.submit(blocked, {.memory_mb = 100}));
}

TEST_F(Scheduling, RunsInTheCallerOnlyIfToldTo) {
  for (const bool async : {true, false}) {
    std::thread::id runner;
    Scheduler({.async_execution = async}).submit([&](int) { runner = std::this_thread::get_id(); });
    EXPECT_EQ(runner == std::this_thread::get_id(), !async);
    EXPECT_NE(runner, std::thread::id());
  }
}

TEST_F(Scheduling, ATasksExceptionReachesItsFuture) {
  EXPECT_THROW(Scheduler().submit([](int) { throw std::range_error("task"); }).get(),
               std::range_error);
}

TEST_F(Scheduling, ManyThreadsMaySubmit) {
  std::atomic<int> runs = 0;
  {
    Scheduler scheduler(
        {.num_devices = 3, .strategy = Strategy::adaptive, .max_queue_depth = 2000});
    std::vector<std::jthread> submitters(4);
    for (auto& submitter : submitters) {
      submitter = std::jthread([&] {
        for (int task = 0; task < 500; ++task) {
          scheduler.submit([&](int) { ++runs; }, {std::to_string(task % 7)});
        }
      });
    }
  }
  EXPECT_EQ(runs, 2000);
}

}  // namespace
}  // namespace rankbind
