#include "deltace/describer.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>

#include "descriptor_rows.hpp"
#include "joined_atoms.hpp"
#include "kernel_set.hpp"
#include "plan_descriptors.hpp"
#include "site_validation.hpp"
#include "text.hpp"
#include "thread_pool.hpp"

namespace deltace {
namespace {

/// Centres go to the threads in shares of about this many, which leaves few lanes idle.
constexpr int kShare = 128;

/// Consecutive structures as one view.
struct Scene {
  explicit Scene(double cutoff) : list(cutoff, 0) {}

  NeighbourList list;
  JoinedAtoms joined;
  Atoms atoms;
  std::vector<int64_t> owners;
};

struct alignas(64) Worker {
  explicit Worker(double cutoff) : scene(cutoff) {}

  Scene scene;
  Workspace workspace;
  std::vector<Batch> filling;  ///< By plan.
  std::vector<int64_t> partners;
};

struct Span {
  size_t begin, end;
};

/// The sorted atoms that a centre's features depend on.
void find_partners(const Scene& scene, int centre, std::vector<int64_t>& partners) {
  partners.assign(1, scene.owners[centre]);
  const int* const list = scene.atoms.neighbours[centre];
  for (int k = 0; k < scene.atoms.neighbour_counts[centre]; ++k) {
    partners.push_back(scene.owners[list[k]]);
  }
  std::sort(partners.begin(), partners.end());
  partners.erase(std::unique(partners.begin(), partners.end()), partners.end());
}

/// Fresh memory that is read before it is written faults twice, and loses its huge pages.
void touch_zeros(double* array, size_t begin, size_t end) {
  constexpr size_t kPage = 4096 / sizeof(double);
  for (size_t k = begin; k < end; k += kPage) array[k] = 0;
  if (begin < end) array[end - 1] = 0;
}

}  // namespace

struct Describer::State {
  const KernelSet* kernels;
  std::vector<DescriptorPlan> plans;
  size_t row_size;
  std::vector<Worker> workers;
  ThreadPool pool;
  std::vector<int64_t> first_atoms;  ///< By structure, and then the total.

  /// Calls task(worker, k) for k below `count`. Tasks are taken in order and always finished, so
  /// the failure that is rethrown does not depend on timing.
  template <class Task>
  void in_parallel(size_t count, Task task) {
    if (count == 0) return;
    std::atomic<size_t> next{0};
    std::mutex mutex;
    std::exception_ptr failure;
    size_t failed = count;
    pool.run(int(std::min(count, workers.size())), [&](int thread) {
      for (size_t k; (k = next++) < count;) {
        try {
          task(workers[thread], k);
        } catch (...) {
          const std::lock_guard lock(mutex);
          next = count;
          if (k < failed) failed = k, failure = std::current_exception();
        }
      }
    });
    if (failure) std::rethrow_exception(failure);
  }

  void set_scene(Scene& scene, const std::vector<Structure>& structures, Span span) const {
    const bool joins = span.end - span.begin > 1;
    scene.owners.clear();
    scene.joined.clear();
    for (size_t s = span.begin; s < span.end; ++s) {
      try {
        scene.atoms = scene.list.update(structures[s]);
      } catch (const AtomError& error) {
        throw MemberError(s, error);
      } catch (const StructureError& error) {
        throw MemberError(s, AtomError(-1, -1, error.what()));
      }
      for (const int owner : scene.list.owners()) scene.owners.push_back(first_atoms[s] + owner);
      if (joins) scene.joined.append(scene.atoms);
    }
    if (joins) scene.atoms = scene.joined.view();
  }

  MemberError in_structure(const Scene& scene, const AtomError& error) const {
    const int64_t atom = scene.owners[error.atom];
    const auto first = std::upper_bound(first_atoms.begin(), first_atoms.end(), atom) - 1;
    const int neighbour = error.neighbour < 0 ? -1 : int(scene.owners[error.neighbour] - *first);
    return MemberError(first - first_atoms.begin(),
                       AtomError(int(atom - *first), neighbour, error.what()));
  }

  /// Calls task(worker, scene, begin, end) for ranges of centres. With `splits`, several threads
  /// may work on one structure.
  template <class Task>
  void for_each_share(const std::vector<Structure>& structures, bool splits, Task task) {
    first_atoms.assign(1, 0);
    for (const Structure& one : structures) first_atoms.push_back(first_atoms.back() + one.count);
    std::vector<Span> spans, large;
    int filled = kShare;
    for (size_t s = 0; s < structures.size(); ++s) {
      const int count = structures[s].count;
      const bool is_large =
          splits && count >= 2 * kShare && count * int64_t(workers.size()) > first_atoms.back();
      if (filled >= kShare || count >= kShare) {
        (is_large ? large : spans).push_back({s, s + 1});
        filled = count;
      } else {
        ++spans.back().end;
        filled += count;
      }
    }
    const auto shares = [](const Scene& scene) {
      return size_t(std::max(scene.atoms.centre_count / kShare, 1));
    };
    const auto run = [&](Worker& worker, const Scene& scene, size_t share) {
      const int begin = int(share) * kShare;
      try {
        task(worker, scene, begin,
             share + 1 < shares(scene) ? begin + kShare : scene.atoms.centre_count);
      } catch (const AtomError& error) {
        throw in_structure(scene, error);
      }
    };
    for (const Span span : large) {
      Scene& scene = workers[0].scene;
      set_scene(scene, structures, span);
      in_parallel(shares(scene), [&](Worker& worker, size_t k) { run(worker, scene, k); });
    }
    in_parallel(spans.size(), [&](Worker& worker, size_t k) {
      set_scene(worker.scene, structures, spans[k]);
      for (size_t share = 0; share < shares(worker.scene); ++share) {
        run(worker, worker.scene, share);
      }
    });
  }

  void prepare_rows(Worker& worker, const Scene& scene, int centre, const Descriptors& out) const {
    const int64_t atom = scene.owners[centre];
    if (!out.rows) touch_zeros(out.values, atom * row_size, (atom + 1) * row_size);
    if (out.by_strain) touch_zeros(out.by_strain, 6 * atom * row_size, 6 * (atom + 1) * row_size);
    if (!out.by_positions) return;
    const int64_t begin = out.pair_starts[atom], end = out.pair_starts[atom + 1];
    find_partners(scene, centre, worker.partners);
    if (int64_t(worker.partners.size()) != end - begin) {
      throw AtomError(centre, -1, "has other neighbours than were counted");
    }
    for (int64_t pair = begin; pair < end; ++pair) {
      out.pairs[2 * pair] = atom;
      out.pairs[2 * pair + 1] = worker.partners[pair - begin];
    }
    touch_zeros(out.by_positions, 3 * begin * row_size, 3 * end * row_size);
  }

  void describe(Worker& worker, const Scene& scene, int begin, int end, const Descriptors& out) {
    const DescriptorRows rows{out, row_size, scene.owners.data()};
    const auto run = [&](size_t plan) {
      Batch& batch = worker.filling[plan];
      kernels->describe(plans[plan], scene.atoms, batch, worker.workspace, rows);
      batch.count = 0;
    };
    worker.filling.assign(plans.size(), Batch{});
    for (int k = begin; k < end; ++k) {
      const int centre = scene.atoms.centres[k];
      const size_t plan = plans.size() > 1 ? scene.atoms.types[centre] : 0;
      prepare_rows(worker, scene, centre, out);
      Batch& batch = worker.filling[plan];
      batch.atoms[batch.count++] = centre;
      if (batch.count == kernels->lanes) run(plan);
    }
    for (size_t plan = 0; plan < plans.size(); ++plan) {
      if (worker.filling[plan].count) run(plan);
    }
  }
};

Describer::Describer(const std::vector<std::string>& elements, Sites sites, int components,
                     const Options& options)
    : state_(std::make_unique<State>()) {
  if (options.threads < 1 || options.threads > kMaxThreads) {
    throw Error(text("threads must be from 1 to ", kMaxThreads, ", not ", options.threads));
  }
  if (elements.empty() || elements.size() > kMaxElements ||
      (sites.size() != 1 && sites.size() != elements.size())) {
    throw ModelError(text("there are ", sites.size(), " sites for ", elements.size(), " elements"));
  }
  size_t width = 0;
  for (const Site& site : sites) {
    validate_site(site, elements);
    if (components < 1 || site.terms.size() % components) {
      throw ModelError(text(site.terms.size(), " terms do not make ", components, " components"));
    }
    width += site.terms.size() / components;
  }
  State& state = *state_;
  state.kernels = &select_kernels(options.instruction_set);
  state.row_size = width * components;
  const double cutoff = longest_cutoff(sites);
  for (int thread = 0; thread < options.threads; ++thread) state.workers.emplace_back(cutoff);
  size_t column = 0;
  for (Site& site : sites) {
    state.plans.push_back(
        plan_descriptors(std::move(site), state.kernels->lanes, components, column, width));
    column += state.plans.back().scales.size() / components;
  }
}

Describer::~Describer() = default;

size_t Describer::row_size() const { return state_->row_size; }

void Describer::count_pairs(const std::vector<Structure>& structures, int64_t* counts) {
  const auto count = [&](Worker& worker, const Scene& scene, int begin, int end) {
    for (int k = begin; k < end; ++k) {
      find_partners(scene, scene.atoms.centres[k], worker.partners);
      counts[scene.owners[scene.atoms.centres[k]]] = int64_t(worker.partners.size());
    }
  };
  state_->for_each_share(structures, true, count);
}

void Describer::compute(const std::vector<Structure>& structures, const Descriptors& out) {
  State& state = *state_;
  if (out.by_positions || out.by_strain) {
    for (DescriptorPlan& plan : state.plans) plan_derivatives(plan);
  }
  const auto describe = [&](Worker& worker, const Scene& scene, int begin, int end) {
    state.describe(worker, scene, begin, end, out);
  };
  state.for_each_share(structures, !out.rows, describe);
}

}  // namespace deltace
