#include "thread_pool.hpp"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

namespace deltace {

struct ThreadPool::Workers {
  const pid_t process = getpid();
  std::vector<std::thread> threads;
  std::mutex mutex;
  std::condition_variable changed;
  std::atomic<long> round{0};
  std::atomic<size_t> busy{0};
  // Written only while no worker is busy. A null call ends the workers.
  void (*call)(void*, int) = nullptr;
  void* context = nullptr;
  int count = 0;

  /// Polls first: the gap between two steps of a run is often shorter than waking a thread.
  template <class Condition>
  void await(Condition condition) {
    const auto limit = std::chrono::steady_clock::now() + std::chrono::microseconds(500);
    while (!condition() && std::chrono::steady_clock::now() < limit) std::this_thread::yield();
    if (condition()) return;
    std::unique_lock lock(mutex);
    changed.wait(lock, condition);
  }

  void notify() {
    const std::lock_guard lock(mutex);
    changed.notify_all();
  }

  void start_round() {
    busy = threads.size();
    ++round;
    notify();
  }

  void work(int index, long done) {
    for (;; ++done) {
      await([&] { return round != done; });
      if (!call) return;
      if (index < count) call(context, index);
      if (--busy == 0) notify();
    }
  }

  ~Workers() {
    call = nullptr;
    start_round();
    for (std::thread& thread : threads) thread.join();
  }
};

ThreadPool::ThreadPool() = default;

ThreadPool::~ThreadPool() { forget_if_forked(); }

/// A forked child has the parent's thread objects but not its threads, so it can only leak them.
void ThreadPool::forget_if_forked() {
  if (workers_ && workers_->process != getpid()) static_cast<void>(workers_.release());
}

void ThreadPool::dispatch(int count, void (*call)(void*, int), void* context) {
  forget_if_forked();
  if (!workers_) workers_ = std::make_unique<Workers>();
  Workers& workers = *workers_;
  for (int index = int(workers.threads.size()) + 1; index < count; ++index) {
    workers.threads.emplace_back(&Workers::work, &workers, index, workers.round.load());
  }
  workers.call = call;
  workers.context = context;
  workers.count = count;
  workers.start_round();
  call(context, 0);
  workers.await([&] { return workers.busy == 0; });
}

}  // namespace deltace
