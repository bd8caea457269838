#include "responder.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "group.h"

namespace deltace {
namespace {

Vector3 cross(const Vector3& a, const Vector3& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

double dot(const Vector3& a, const double* b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

template <class Visit>
void for_each_centre(const Atoms& atoms, Visit visit) {
  for (int k = 0; k < atoms.centre_count; ++k) {
    if (atoms.site_of_type[atoms.types[atoms.centres[k]]] >= 0) visit(size_t(atoms.centres[k]));
  }
}

}  // namespace

Responder::Responder(const Host& host, LAMMPS_NS::Group* group, const Model& model,
                     Settings settings)
    : host_(host),
      group_(group),
      settings_(std::move(settings)),
      evaluator_(model, {settings_.threads, ""}) {}

Totals Responder::add_field(Atoms atoms, double scale, const PerAtom& out) {
  atoms.site_of_type = settings_.site_of_type.data();
  unwrap();
  check_images(atoms);
  Probe probe = field_probe(settings_.field);
  for (int a = 0; a < 3; ++a) {
    probe.dipole[a] *= scale;
    for (double& factor : probe.polarizability[a]) factor *= scale;
  }
  return evaluator_.couple(atoms, whole_system(), probe, out);
}

void Responder::remember(const Atoms& atoms) {
  unwrap();
  positions_.assign(atoms.positions, atoms.positions + 3 * size_t(atoms.count));
  types_.assign(atoms.types, atoms.types + atoms.count);
  remembered_ = atoms;
  remembered_.positions = positions_.data();
  remembered_.types = types_.data();
  remembered_.site_of_type = settings_.site_of_type.data();
  step_ = host_.step();
  total_.reset();
}

const Response& Responder::total(bool with_dipole) {
  const size_t local = unwrapped_.size() / 3;
  if (size_t(host_.setting("nlocal")) != local) {
    host_.fail_here("atoms have changed since the forces were computed: `run 0` first");
  }
  if (with_dipole) check_images(remembered_);
  if (total_) return *total_;
  try {
    total_ = evaluator_.respond(remembered_, whole_system());
  } catch (const AtomError& failure) {
    host_.fail_here(failure);
  }
  const auto induce = [&](Response& response) {
    for (int a = 0; a < 3; ++a) {
      response.dipole[a] += dot(response.polarizability[a], settings_.field.data());
    }
  };
  induce(*total_);
  shares_.assign(local, {});
  for_each_centre(remembered_, [&](size_t atom) {
    Response& share = shares_[atom] = evaluator_.by_atom()[atom];
    for (int a = 0; a < 3; ++a) share.dipole[a] += share.charge * unwrapped_[3 * atom + a];
    induce(share);
  });
  return *total_;
}

size_t Responder::memory_usage() const {
  const size_t numbers = unwrapped_.capacity() + saved_forces_.capacity() + positions_.capacity();
  return evaluator_.memory_usage() + numbers * sizeof(double) + types_.capacity() * sizeof(int) +
         shares_.capacity() * sizeof(Response);
}

WholeSystem Responder::whole_system() {
  return {unwrapped_.data(), settings_.charge,
          [this](double* numbers, int count) { sum_over_ranks(numbers, count); }};
}

Matrix3 Responder::box() const {
  const auto get = [&](const char* name) { return host_.global<double>(name); };
  const double *low = get("boxlo"), *high = get("boxhi");
  return {{{high[0] - low[0], 0, 0},
           {*get("xy"), high[1] - low[1], 0},
           {*get("xz"), *get("yz"), high[2] - low[2]}}};
}

void Responder::unwrap() {
  const int local = host_.setting("nlocal"), width = host_.setting("imageint");
  unwrapped_.resize(3 * size_t(local));
  if (local == 0 || !has_charges()) return;
  const double* const positions = host_.per_atom<double*>("x")[0];
  const void* const images = host_.per_atom<void>("image");
  // Three counts share one integer, each offset by half its range.
  const int bits = 8 * width / 3;
  const int64_t range = int64_t(1) << bits;
  const Matrix3 vectors = box();
  std::copy_n(positions, unwrapped_.size(), unwrapped_.begin());
  for (int atom = 0; atom < local; ++atom) {
    const int64_t image = Host::integer(images, width, atom);
    for (int k = 0; k < 3; ++k) {
      const double count = double((image >> k * bits & (range - 1)) - range / 2);
      for (int a = 0; a < 3; ++a) unwrapped_[3 * size_t(atom) + a] += count * vectors[k][a];
    }
  }
}

/// Charges that vary give a dipole only to a molecule or cluster that does not see its images.
void Responder::check_images(const Atoms& atoms) {
  if (has_charges() && host_.serves_ipi()) {
    host_.fail_everywhere(
        "fix ipi spoils the image flags that the dipole needs: use `deltace ipi --extras`");
  }
  const int* const periodic = host_.global<int>("periodicity");
  if (!contents().varying_charges || !(periodic[0] || periodic[1] || periodic[2])) return;
  double sums[4] = {};  // of the positions, and their count
  for_each_centre(atoms, [&](size_t atom) {
    for (int a = 0; a < 3; ++a) sums[a] += unwrapped_[3 * atom + a];
    ++sums[3];
  });
  sum_over_ranks(sums, 4);

  const Matrix3 vectors = box();
  double strays = 0;
  for (int k = 0; k < 3; ++k) {
    if (!periodic[k]) continue;
    const Vector3 normal = cross(vectors[(k + 1) % 3], vectors[(k + 2) % 3]);
    const double gap = cutoff() * std::sqrt(dot(normal, normal.data()));
    const double reach = (dot(normal, vectors[k].data()) - gap) / 2;
    for_each_centre(atoms, [&](size_t atom) {
      strays += std::abs(dot(normal, &unwrapped_[3 * atom]) - dot(normal, sums) / sums[3]) > reach;
    });
  }
  sum_over_ranks(&strays, 1);
  if (strays == 0) return;
  host_.fail_everywhere(
      "at step " + std::to_string(host_.step()) +
      ", this system has no dipole in this model: the charges vary with the surroundings, as in "
      "fits to molecules, so the image flags must give one cluster that, centred in the box, keeps "
      "the cutoff from its images. Set the flags, enlarge the box or make it non-periodic; for a "
      "condensed phase, refit the model with periodic frames");
}

/// LAMMPS exports no sum of a caller's numbers that takes less than a message for each rank, but it
/// does sum the forces on a group. So they stand in for the forces, three at a time. A rank without
/// atoms has nothing to add.
void Responder::sum_over_ranks(double* numbers, int count) {
  if (host_.setting("world_size") == 1) return;
  const size_t local = host_.setting("nlocal");
  double* const forces = local ? host_.per_atom<double*>("f")[0] : nullptr;
  const int* const groups = host_.per_atom<int>("mask");
  const size_t carrier =
      std::find_if(groups, groups + local, [](int mask) { return mask & kGroupAll; }) - groups;
  saved_forces_.assign(forces, forces + 3 * local);
  std::fill_n(forces, 3 * local, 0);
  for (int first = 0; first < count; first += 3) {
    const int size = std::min(3, count - first);
    if (carrier < local) std::copy_n(numbers + first, size, forces + 3 * carrier);
    double sums[3];
    group_->fcm(0, sums);
    std::copy_n(sums, size, numbers + first);
  }
  std::copy(saved_forces_.begin(), saved_forces_.end(), forces);
}

}  // namespace deltace
