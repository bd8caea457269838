// Sums the Hessians of the sites into that of a structure.
#pragma once

#include <vector>

#include "kernel_set.hpp"
#include "plan_hessian.hpp"
#include "thread_pool.hpp"

namespace deltace {

/// Threads take turns: each works out one batch, and then adds all the batches to rows of its own.
/// So nothing is stored twice, and the order of the sums does not depend on the number of threads.
class HessianBuilder {
 public:
  /// Keeps references to all three.
  HessianBuilder(const KernelSet& kernels, const std::vector<SitePlan>& plans, ThreadPool& pool);

  /// See Evaluator::hessian.
  BlockMatrix build(const Atoms& atoms, const int* owners, int owner_count, int threads);

 private:
  struct Job {
    int site;
    Batch batch;
  };

  std::vector<Job> gather_jobs(const Atoms& atoms);

  const KernelSet& kernels_;
  const std::vector<SitePlan>& plans_;
  ThreadPool& pool_;
  std::vector<HessianPlan> hessian_plans_;  ///< By site; each is made when first needed.
};

}  // namespace deltace
