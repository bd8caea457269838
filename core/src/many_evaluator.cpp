#include "deltace/many_evaluator.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <exception>
#include <numeric>

#include "joined_atoms.hpp"
#include "lattice.hpp"
#include "thread_pool.hpp"

namespace deltace {
namespace {

/// A group with this many atoms leaves few lanes idle, and still fits the cache.
constexpr size_t kFullGroup = 128;
constexpr size_t kSmallestGroup = kLeastAtomsPerThread / 2;
constexpr size_t kListBytesPerImage = 150;

/// Consecutive structures that go through the kernels together.
struct Group {
  size_t begin, end;
  bool takes_all_threads;
};

/// What is remembered of the structure at one place in the list.
struct Place {
  size_t first_atom = 0;
  size_t list_bytes = 0;
  Matrix3 cell{};
  std::unique_ptr<NeighbourList> list;
};

struct alignas(64) Worker {
  explicit Worker(double cutoff) : list(cutoff, 0) {}

  NeighbourList list;  ///< For structures that keep none.
  JoinedAtoms joined;
  std::vector<int> owners;     ///< By image of the group: an atom of its own structure.
  std::vector<size_t> starts;  ///< The first image of each structure, and then the end.
  std::vector<double> forces, energies;
  long builds = 0;
  size_t failed_group = 0;
  std::exception_ptr failure;
  std::optional<MemberError> departure;  ///< That of its earliest structure.
};

/// The error as its own structure sees it, from one in the worker's group.
MemberError in_member(const Worker& worker, const Group& group, const AtomError& error) {
  const std::vector<size_t>& starts = worker.starts;
  const auto after = std::upper_bound(starts.begin(), starts.end(), size_t(error.atom));
  const int neighbour = error.neighbour < 0 ? -1 : worker.owners[error.neighbour];
  return MemberError(group.begin + (after - starts.begin()) - 1,
                     AtomError(worker.owners[error.atom], neighbour, error.what()));
}

bool all_near(const double* now, const double* before, size_t count, double limit) {
  return std::equal(now, now + count, before,
                    [limit](double a, double b) { return std::abs(a - b) < limit; });
}

size_t list_bytes(const Atoms& atoms) {
  size_t entries = 0;
  for (int k = 0; k < atoms.centre_count; ++k) entries += atoms.neighbour_counts[atoms.centres[k]];
  return sizeof(NeighbourList) + (kMaxElements + entries) * sizeof(int) +
         atoms.count * kListBytesPerImage;
}

}  // namespace

struct ManyEvaluator::State {
  Evaluator evaluator;
  double cutoff, skin;
  std::vector<Worker> workers{};
  ThreadPool pool{};
  std::vector<Place> places{};
  std::vector<double> positions{}, earlier_positions{};

  /// A skin only costs time if the list is used once, so a structure gets one when it comes again.
  void choose_lists(const std::vector<Structure>& structures) {
    std::swap(positions, earlier_positions);
    positions.clear();
    const size_t known = places.size();
    places.resize(std::max(known, structures.size()));
    size_t room = kMaxKeptBytes;
    for (size_t s = 0; s < structures.size(); ++s) {
      const Structure& structure = structures[s];
      Place& place = places[s];
      const size_t size = 3 * size_t(structure.count), start = 3 * place.first_atom;
      const size_t end = s + 1 < known ? 3 * places[s + 1].first_atom : earlier_positions.size();
      bool keeps = s < known && end - start == size && place.list_bytes <= room &&
                   all_near(structure.positions, earlier_positions.data() + start, size, skin / 2);
      for (int a = 0; a < 3; ++a) {
        keeps = keeps && all_near(structure.cell[a].data(), place.cell[a].data(), 3, skin / 2);
      }
      if (keeps) {
        room -= place.list_bytes;
        if (!place.list) place.list = std::make_unique<NeighbourList>(cutoff, skin);
      } else {
        place.list.reset();
      }
      place.cell = structure.cell;
      place.first_atom = positions.size() / 3;
      positions.insert(positions.end(), structure.positions, structure.positions + size);
    }
    places.resize(structures.size());
  }

  std::vector<Group> form_groups(const std::vector<Structure>& structures) const {
    const size_t total = positions.size() / 3, threads = workers.size();
    const size_t full = std::clamp((total + threads - 1) / threads, kSmallestGroup, kFullGroup);
    std::vector<Group> groups;
    size_t filled = full;
    for (size_t s = 0; s < structures.size(); ++s) {
      const size_t count = structures[s].count;
      // More than one thread's share, and able to use more threads than there are like it.
      const bool is_large = count * threads > total && count / kLeastAtomsPerThread * count > total;
      if (filled >= full || count >= full) {
        groups.push_back({s, s, is_large});
        filled = 0;
      }
      ++groups.back().end;
      filled += std::max<size_t>(count, 1);
    }
    return groups;
  }

  Atoms update_list(Worker& worker, size_t index, const Structure& structure) {
    Place& place = places[index];
    NeighbourList& list = place.list ? *place.list : worker.list;
    const long builds = list.builds();
    Atoms atoms;
    try {
      atoms = list.update(structure);
    } catch (const AtomError& error) {
      throw MemberError(index, error);
    } catch (const StructureError& error) {
      throw MemberError(index, AtomError(-1, -1, error.what()));
    }
    if (list.builds() != builds) {
      ++worker.builds;
      place.list_bytes = list_bytes(atoms);
    }
    worker.owners.insert(worker.owners.end(), list.owners().begin(), list.owners().end());
    worker.starts.push_back(worker.owners.size());
    return atoms;
  }

  Atoms gather(Worker& worker, const Group& group, const std::vector<Structure>& structures) {
    worker.owners.clear();
    worker.starts.assign(1, 0);
    if (group.end - group.begin == 1) {
      return update_list(worker, group.begin, structures[group.begin]);
    }
    worker.joined.clear();
    for (size_t s = group.begin; s < group.end; ++s) {
      worker.joined.append(update_list(worker, s, structures[s]));
    }
    return worker.joined.view();
  }

  /// Adds the images' results to their owners. The virial is the sum of position times force over
  /// all images, which needs nothing from the kernels.
  void fold(const Worker& worker, const Atoms& atoms, size_t member, size_t index, size_t count,
            const ManyResults& out) const {
    double* const energies = out.site_energies + places[index].first_atom;
    double* const forces = out.forces + 3 * places[index].first_atom;
    std::fill_n(energies, count, 0);
    std::fill_n(forces, 3 * count, 0);
    std::array<double, 6> virial{};
    const size_t first = worker.starts[member];
    for (size_t k = first; k < worker.starts[member + 1]; ++k) {
      const Vector3 f = position_of(worker.forces.data(), k);
      const Vector3 x = position_of(atoms.positions, k) - position_of(atoms.positions, first);
      const size_t owner = worker.owners[k];
      energies[owner] += worker.energies[k];
      for (int a = 0; a < 3; ++a) {
        forces[3 * owner + a] += f[a];
        virial[a] += x[a] * f[a];
      }
      virial[3] += x[0] * f[1];
      virial[4] += x[0] * f[2];
      virial[5] += x[1] * f[2];
    }
    out.energies[index] = std::accumulate(energies, energies + count, 0.0);
    std::copy(virial.begin(), virial.end(), out.virials + 6 * index);
  }

  void compute(int thread, const Group& group, const std::vector<Structure>& structures,
               const ManyResults& out) {
    Worker& worker = workers[thread];
    const Atoms atoms = gather(worker, group, structures);
    worker.forces.assign(3 * size_t(atoms.count), 0);
    worker.energies.assign(atoms.count, 0);
    const PerAtom unfolded{worker.forces.data(), worker.energies.data()};
    try {
      const Totals totals = group.takes_all_threads ? evaluator.compute(atoms, unfolded)
                                                    : evaluator.compute_as(thread, atoms, unfolded);
      if (totals.departure.atom >= 0 &&
          (!worker.departure || group.begin < worker.departure->structure)) {
        worker.departure = in_member(worker, group, totals.departure.described());
      }
    } catch (const AtomError& error) {
      throw in_member(worker, group, error);
    }
    for (size_t s = group.begin; s < group.end; ++s) {
      fold(worker, atoms, s - group.begin, s, structures[s].count, out);
    }
  }

  std::optional<MemberError> first_departure() const {
    const MemberError* first = nullptr;
    for (const Worker& worker : workers) {
      if (!worker.departure || (first && first->structure < worker.departure->structure)) continue;
      first = &*worker.departure;
    }
    return first ? std::optional(*first) : std::nullopt;
  }
};

ManyEvaluator::ManyEvaluator(const Model& model, const Options& options, double skin)
    : state_(new State{Evaluator(model, options), longest_cutoff(model.sites), skin}) {
  for (int thread = 0; thread < options.threads; ++thread) {
    state_->workers.emplace_back(state_->cutoff);
  }
}

ManyEvaluator::~ManyEvaluator() = default;

std::optional<MemberError> ManyEvaluator::compute(const std::vector<Structure>& structures,
                                                  const ManyResults& out) {
  State& state = *state_;
  for (Worker& worker : state.workers) worker.departure.reset();
  state.choose_lists(structures);
  std::vector<Group> groups = state.form_groups(structures);
  const auto small = std::stable_partition(
      groups.begin(), groups.end(), [](const Group& group) { return group.takes_all_threads; });
  for (auto large = groups.begin(); large != small; ++large) {
    state.compute(0, *large, structures, out);
  }
  groups.erase(groups.begin(), small);
  if (groups.empty()) return state.first_departure();

  // A group's results do not depend on the thread that takes it. Groups are taken in order and
  // always finished, so the failure that is reported does not either.
  std::atomic<size_t> next{0};
  state.pool.run(int(std::min(groups.size(), state.workers.size())), [&](int thread) {
    for (size_t g; (g = next++) < groups.size();) {
      try {
        state.compute(thread, groups[g], structures, out);
      } catch (...) {
        state.workers[thread].failure = std::current_exception();
        state.workers[thread].failed_group = g;
        next = groups.size();
      }
    }
  });
  std::exception_ptr first_failure;
  size_t first_group = groups.size();
  for (Worker& worker : state.workers) {
    if (worker.failure && worker.failed_group < first_group) {
      first_group = worker.failed_group;
      first_failure = worker.failure;
    }
    worker.failure = nullptr;
  }
  if (first_failure) std::rethrow_exception(first_failure);
  return state.first_departure();
}

long ManyEvaluator::builds() const {
  long total = 0;
  for (const Worker& worker : state_->workers) total += worker.builds;
  return total;
}

}  // namespace deltace
