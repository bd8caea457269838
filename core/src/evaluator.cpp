#include "deltace/evaluator.hpp"

#include <algorithm>
#include <exception>
#include <iomanip>
#include <utility>

#include "hessian_builder.hpp"
#include "kernel_set.hpp"
#include "per_atom.hpp"
#include "text.hpp"
#include "thread_pool.hpp"

namespace deltace {
namespace {

constexpr int kLeastAtomsPerShare = 256;

/// Threads take fixed shares of the atoms and sum into private arrays, which are then added up in
/// thread order, so results do not depend on timing. Only pages that a thread wrote are read.
struct alignas(64) Worker {
  Workspace workspace;
  std::vector<Batch> filling;  ///< By site.
  Tally tally;
  std::array<Buffer, kScatteredFields.size()> sums;  ///< All zero between calls.
  Buffer touched;
  std::exception_ptr failure;
};

size_t page_count(const Atoms& atoms) { return (size_t(atoms.count) >> kPageShift) + 1; }

}  // namespace

struct Evaluator::State {
  const KernelSet* kernels;
  std::vector<SitePlan> plans;
  size_t term_count = 0;
  std::vector<Worker> workers;
  ThreadPool pool;
  std::unique_ptr<HessianBuilder> hessians;
  decltype(KernelSet::evaluate) evaluate;

  State(const Sites& sites, const Options& options, bool is_committee) {
    validate(sites);
    if (options.threads < 1 || options.threads > kMaxThreads) {
      throw Error(text("threads must be from 1 to ", kMaxThreads, ", not ", options.threads));
    }
    kernels = &select_kernels(options.instruction_set);
    evaluate = is_committee ? kernels->poll : kernels->evaluate;
    for (const Site& site : sites) {
      plans.push_back(plan_site(site, kernels->lanes, is_committee));
      plans.back().first_feature = term_count;
      term_count += site.terms.size();
    }
    workers.resize(options.threads);
    for (Worker& worker : workers) worker.filling.resize(sites.size());
  }

  /// Calls run(plan, batch) for thread `index`'s shares of the centres, gathered by element.
  template <class Run>
  void for_each_batch(const Atoms& atoms, int index, int threads, Run run) {
    std::vector<Batch>& filling = workers[index].filling;
    const bool ignores = std::any_of(atoms.site_of_type, atoms.site_of_type + atoms.type_count,
                                     [](int site) { return site < 0; });
    std::fill(filling.begin(), filling.end(), Batch{0, {}, ignores});
    // Several shares each even out regions of different cost.
    const long total = atoms.centre_count;
    const long shares = threads * std::clamp<long>(total / threads / kLeastAtomsPerShare, 1, 8);
    for (long share = index % threads; share < shares; share += threads) {
      for (long k = total * share / shares, end = total * (share + 1) / shares; k < end; ++k) {
        const int atom = atoms.centres[k], site = atoms.site_of_type[atoms.types[atom]];
        if (site < 0) continue;
        Batch& batch = filling[site];
        batch.atoms[batch.count++] = atom;
        if (batch.count < kernels->lanes) continue;
        run(plans[site], batch);
        batch.count = 0;
      }
    }
    for (size_t site = 0; site < plans.size(); ++site) {
      if (filling[site].count) run(plans[site], filling[site]);
    }
  }

  int threads_for(const Atoms& atoms) const {
    return std::clamp(atoms.centre_count / kLeastAtomsPerThread, 1, int(workers.size()));
  }

  /// Calls run(plan, batch, worker) for all centres. A thread stops at its first failure.
  template <class Run>
  void run_batches(const Atoms& atoms, int threads, Run run) {
    pool.run(threads, [&](int index) {
      Worker& worker = workers[index];
      worker.failure = nullptr;
      try {
        for_each_batch(atoms, index, threads,
                       [&](const SitePlan& plan, const Batch& batch) { run(plan, batch, worker); });
      } catch (...) {
        worker.failure = std::current_exception();
      }
    });
  }

  void rethrow_failures(int threads) const {
    for (int index = 0; index < threads; ++index) {
      if (workers[index].failure) std::rethrow_exception(workers[index].failure);
    }
  }

  /// Thread 0 adds to the caller's arrays, and the others to their own.
  void prepare(int index, const Atoms& atoms, const PerAtom& out) {
    Worker& worker = workers[index];
    worker.tally = {out, {}, nullptr};
    if (index == 0) return;
    worker.tally.touched = worker.touched.reserve<unsigned char>(page_count(atoms));
    for (size_t f = 0; f < kScatteredFields.size(); ++f) {
      const auto [array, width] = kScatteredFields[f];
      if (out.*array) worker.tally.out.*array = worker.sums[f].reserve<double>(atoms.count * width);
    }
  }

  /// Moves the private sums of thread `index`'s share of the pages into `out`.
  void collect(int index, int threads, const Atoms& atoms, const PerAtom& out) {
    const size_t pages = page_count(atoms);
    for (size_t page = pages * index / threads; page < pages * (index + 1) / threads; ++page) {
      const size_t first = page << kPageShift;
      const size_t last = std::min<size_t>((page + 1) << kPageShift, atoms.count);
      for (int source = 1; source < threads; ++source) {
        const Tally& tally = workers[source].tally;
        if (!std::exchange(tally.touched[page], 0)) continue;
        for (const auto [array, width] : kScatteredFields) {
          double *target = out.*array, *sums = tally.out.*array;
          if (!target) continue;
          for (size_t k = first * width; k < last * width; ++k) {
            target[k] += sums[k];
            sums[k] = 0;
          }
        }
      }
    }
  }
};

AtomError Departure::described() const {
  static constexpr const char* kWords[] = {
      "is far more crowded than any such atom in the training data",
      "has far fewer near neighbours than any such atom in the training data",
      "has an energy far below that of any such atom in the training data"};
  if (cause != Cause::kShortBond) return {atom, -1, kWords[int(cause)]};
  return {atom, neighbour,
          text(std::fixed, std::setprecision(2), "are ", distance,
               " Å apart, far closer than any such pair in the training data (the limit is ",
               trusted, " Å)")};
}

Evaluator::Evaluator(const Sites& sites, const Options& options)
    : state_(std::make_unique<State>(sites, options, false)) {}

Evaluator::Evaluator(const Model& model, const Options& options)
    : Evaluator(model.potential(), options) {
  for (size_t site = 0; site < model.uncertainty.limits.size(); ++site) {
    SitePlan& plan = state_->plans[site];
    plan.limits = model.uncertainty.limits[site];
    plan.all_trusted = *std::max_element(plan.limits.shortest.begin(), plan.limits.shortest.end());
  }
}

Evaluator::Evaluator(const Committee& committee, const Options& options)
    : state_(std::make_unique<State>(committee.sites, options, true)) {}

Evaluator::~Evaluator() = default;

Totals Evaluator::compute(const Atoms& atoms, const PerAtom& out) {
  State& state = *state_;
  const int threads = state.threads_for(atoms);
  for (int index = 0; index < threads; ++index) state.prepare(index, atoms, out);
  state.run_batches(atoms, threads, [&](const SitePlan& plan, const Batch& batch, Worker& worker) {
    state.evaluate(plan, atoms, batch, worker.workspace, worker.tally);
  });
  if (threads > 1) {
    state.pool.run(threads, [&](int index) { state.collect(index, threads, atoms, out); });
  }
  state.rethrow_failures(threads);

  Totals totals;
  for (int index = 0; index < threads; ++index) {
    const Worker& worker = state.workers[index];
    totals.energy += worker.tally.totals.energy;
    for (int k = 0; k < 6; ++k) totals.virial[k] += worker.tally.totals.virial[k];
    if (totals.departure.atom < 0) totals.departure = worker.tally.totals.departure;
  }
  return totals;
}

Totals Evaluator::compute_as(int thread, const Atoms& atoms, const PerAtom& out) {
  State& state = *state_;
  Tally tally{out, {}, nullptr};
  state.for_each_batch(atoms, thread, 1, [&](const SitePlan& plan, const Batch& batch) {
    state.evaluate(plan, atoms, batch, state.workers[thread].workspace, tally);
  });
  return tally.totals;
}

void Evaluator::respond(const Atoms& atoms, Response* responses) {
  State& state = *state_;
  const int threads = state.threads_for(atoms);
  state.run_batches(atoms, threads, [&](const SitePlan& plan, const Batch& batch, Worker& worker) {
    state.kernels->respond(plan, atoms, batch, worker.workspace, responses);
  });
  state.rethrow_failures(threads);
}

void Evaluator::design(const Atoms& atoms, const int* owners, double* rows,
                       const DesignOptions& options) {
  State& state = *state_;
  for (const SitePlan& plan : state.plans) {
    if (options.varied > plan.features.size())
      throw Error("a site has fewer terms than are to be varied");
  }
  const DesignRows target{rows, state.term_count, owners, options};
  state.for_each_batch(atoms, 0, 1, [&](const SitePlan& plan, const Batch& batch) {
    state.kernels->design(plan, atoms, batch, state.workers[0].workspace, target);
  });
}

BlockMatrix Evaluator::hessian(const Atoms& atoms, const int* owners, int owner_count) {
  State& state = *state_;
  if (!state.hessians) {
    state.hessians = std::make_unique<HessianBuilder>(*state.kernels, state.plans, state.pool);
  }
  return state.hessians->build(atoms, owners, owner_count, int(state.workers.size()));
}

size_t Evaluator::term_count() const { return state_->term_count; }

const char* Evaluator::instruction_set() const { return state_->kernels->name; }

size_t Evaluator::memory_usage() const {
  size_t bytes = 0;
  for (const SitePlan& plan : state_->plans) bytes += plan.memory_usage();
  for (const Worker& worker : state_->workers) {
    bytes += worker.workspace.memory_usage() + worker.touched.bytes();
    for (const Buffer& sums : worker.sums) bytes += sums.bytes();
  }
  return bytes;
}

}  // namespace deltace
