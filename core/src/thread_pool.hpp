#pragma once

#include <memory>

namespace deltace {

inline constexpr int kMaxThreads = 1024;

/// Runs a task on several threads and waits for it. Unlike OpenMP's pool it survives fork(), as in
/// Python's multiprocessing, and it brings no second OpenMP runtime into a host such as LAMMPS.
class ThreadPool {
 public:
  ThreadPool();
  ~ThreadPool();

  /// Calls task(0) here and task(1) to task(count - 1) on workers. The task must not throw.
  template <class Task>
  void run(int count, Task task) {
    if (count == 1) return task(0);
    dispatch(count, [](void* context, int index) { (*static_cast<Task*>(context))(index); }, &task);
  }

 private:
  struct Workers;
  void dispatch(int count, void (*call)(void*, int), void* context);
  void forget_if_forked();

  std::unique_ptr<Workers> workers_;
};

}  // namespace deltace
