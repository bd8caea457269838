// pair_style deltace. Of LAMMPS' classes it knows the layout of Pair and NeighList only, both
// checked in host_check.cpp; all else goes through the C interface or out-of-line functions.
#include <algorithm>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "deltace/evaluator.hpp"
#include "deltace/model_file.hpp"
#include "entry.hpp"
#include "error_bars.hpp"
#include "force.h"
#include "group.h"
#include "host.hpp"
#include "host_check.hpp"
#include "keywords.hpp"
#include "modify.h"
#include "neigh_list.h"
#include "neighbor.h"
#include "pair.h"
#include "responder.hpp"
#include "type_table.hpp"

namespace deltace {
namespace {

constexpr double kEvInKcalPerMol = 1.602176634e-19 * 6.02214076e23 / 4184;
constexpr int kIgnored = -1;

double cutoff_among(const Sites& sites, const std::vector<int>& site_of_type) {
  double cutoff = 0;
  for (const int i : site_of_type) {
    for (const int j : site_of_type) {
      if (i != kIgnored && j != kIgnored) cutoff = std::max(cutoff, sites[i].bonds[j].cutoff());
    }
  }
  return cutoff;
}

class PairDeltace final : public LAMMPS_NS::Pair {
 public:
  explicit PairDeltace(LAMMPS_NS::LAMMPS* lammps) : Pair(lammps) {
    single_enable = 0;
    restartinfo = 0;
    one_coeff = 1;
    manybody_flag = 1;
    no_virial_fdotr_compute = 1;
    centroidstressflag = LAMMPS_NS::CENTROID_AVAIL;
    comm_reverse = kCommitteeRow;
  }

  void settings(int count, char** words) override {
    keywords_ = read_keywords(host_, count, words);
    responder_.reset();
  }

  void coeff(int count, char** words) override {
    const int types = host_.setting("ntypes");
    if (count != 3 + types) {
      host_.fail_everywhere(
          "expected `pair_coeff * * MODEL.dace`, then an element or NULL for each of " +
          std::to_string(types) + " atom types");
    }
    energy_unit_ = energy_unit_of_host();
    Model model = read(words[2]);
    allocated = 0;  // until the rest has succeeded, since a caller may go on after an error
    model_ = std::move(model);
    file_ = words[2];
    has_warned_ = false;
    elements_.assign(words + 3, words + count);
    start_evaluator();

    setflag = setflag_table_.assign(types + 1, 0);
    cutsq = cutsq_table_.assign(types + 1, 0);
    scale_ = scale_table_.assign(types + 1, 1);
    scale_of_type_.resize(types + 1);
    allocated = 1;
    // In a hybrid, NULL types are left to other styles; alone, they feel no force.
    const bool alone = std::string_view(host_.global<char>("pair_style")) == "deltace";
    for (int i = 1; i <= types; ++i) {
      for (int j = 1; j <= types; ++j) setflag[i][j] = alone || covers(i, j);
    }
  }

  void init_style() override {
    if (!host_.setting("newton_pair"))
      host_.fail_everywhere("newton off is not supported: use `newton on`");
    check_special_bonds();
    serves_ipi_ = host_.serves_ipi();
    if (allocated) {
      if (host_.setting("nthreads") != threads_ || keywords_.potential != evaluator_.has_value()) {
        start_evaluator();
      }
      prepare_responder();
      cutoff_ = std::max(evaluator_ ? cutoff_among(model_.sites, site_of_type_) : 0,
                         responder_ ? responder_->cutoff() : 0);
    }
    neighbor->add_request(this, LAMMPS_NS::NeighConst::REQ_FULL);
  }

  /// One cutoff for all pairs keeps a list valid when a Monte Carlo move changes an atom's type.
  double init_one(int i, int j) override {
    const double cross = scale_[i][j];
    if (covers(i, j) && cross != 1 && (cross != scale_[i][i] || cross != scale_[j][j])) {
      host_.fail_everywhere(
          "scale multiplies the energy of each atom, so it cannot be set for types " +
          std::to_string(i) + " " + std::to_string(j) +
          " apart from those atoms: use `* *` or `I I`");
    }
    return cutoff_;
  }

  void compute(int energy_flags, int virial_flags) override {
    ev_init(energy_flags, virial_flags);
    if (!list_matches(lmp, *list)) {
      host_.fail_here(std::string("this LAMMPS has another NeighList class. ") + kRemedy);
    }
    if (serves_ipi_) check_no_atom_is_lost();
    if (keywords_.potential != evaluator_.has_value() || (keywords_.has_field() && !responder_)) {
      host_.fail_everywhere("a changed style needs a run with `pre yes`");
    }
    for (size_t type = 1; type < scale_of_type_.size(); ++type) {
      scale_of_type_[type] = energy_unit_ * scale_[type][type];
    }

    Atoms atoms;
    atoms.type_count = int(site_of_type_.size());
    atoms.site_of_type = site_of_type_.data();
    atoms.scale_of_type = scale_of_type_.data();
    PerAtom out;
    if (list->inum > 0) {
      atoms.count = host_.setting("nall");
      atoms.positions = host_.per_atom<double*>("x")[0];
      atoms.types = host_.per_atom<int>("type");
      choose_centres(atoms);
      atoms.neighbour_counts = list->numneigh;
      atoms.neighbours = list->firstneigh;
      atoms.index_mask = NEIGHMASK;

      out.forces = host_.per_atom<double*>("f")[0];
      if (eflag_atom) out.energies = eatom;
      if (vflag_atom) out.virials = vatom[0];
      if (cvflag_atom) out.centroid_virials = cvatom[0];
    }

    const auto tally = [&](const Totals& totals) {
      if (eflag_global) eng_vdwl += totals.energy;
      for (int k = 0; vflag_global && k < 6; ++k) virial[k] += totals.virial[k];
      if (totals.departure.atom >= 0) warn_once(totals.departure);
    };
    try {
      if (evaluator_) tally(evaluator_->compute(atoms, out));
      if (keywords_.has_field()) tally(responder_->add_field(atoms, common_scale(), out));
      if (wants_errors_) error_bars().compute(atoms, *comm, *this);
      has_errors_ = wants_errors_;
    } catch (const AtomError& failure) {
      host_.fail_here(failure);
    }
    if (has_compute_ && responder_) responder_->remember(atoms);
  }

  void* extract(const char* name, int& dimensions) override {
    const bool is_flag = std::string_view(name) == "force_errors_flag";
    dimensions = is_flag ? 0 : 2;
    if (is_flag) return &wants_errors_;
    return std::string_view(name) == "scale" ? scale_ : nullptr;
  }

  /// Null, which `fix pair` reports, rather than the values of an earlier step.
  void* extract_peratom(const char* name, int& columns) override {
    columns = 0;
    return has_errors_ && std::string_view(name) == "force_errors" ? error_bars_->values()
                                                                   : nullptr;
  }

  int pack_reverse_comm(int count, int first, double* buffer) override {
    return error_bars_->pack(count, first, buffer);
  }

  void unpack_reverse_comm(int count, int* atoms, double* buffer) override {
    error_bars_->unpack(count, atoms, buffer);
  }

  double memory_usage() override {
    return Pair::memory_usage() + (evaluator_ ? double(evaluator_->memory_usage()) : 0) +
           (responder_ ? double(responder_->memory_usage()) : 0) +
           (error_bars_ ? double(error_bars_->memory_usage()) : 0);
  }

  Responder* responder() { return responder_ ? &*responder_ : nullptr; }

 private:
  bool covers(int i, int j) const {
    return site_of_type_[i] != kIgnored && site_of_type_[j] != kIgnored;
  }

  /// One eV in the script's units. Both of these measure lengths in Å.
  double energy_unit_of_host() const {
    const std::string units = host_.global<char>("units");
    if (units == "metal") return 1;
    if (units == "real") return kEvInKcalPerMol;
    host_.fail_everywhere("units " + units +
                          " are not supported: use `units metal` or `units real`");
  }

  /// Every rank reads the file itself.
  Model read(const std::string& name) const {
    const std::string found = LAMMPS_NS::utils::get_potential_file_path(name);
    try {
      return read_model(found.empty() ? name : found);
    } catch (const Error& failure) {
      host_.fail_here(failure.what());
    }
  }

  std::vector<int> map_types(const Sites& sites, const std::string& owner) const {
    std::vector<int> site_of_type(elements_.size() + 1, kIgnored);
    for (size_t type = 1; type <= elements_.size(); ++type) {
      const std::string& name = elements_[type - 1];
      std::string known;
      for (size_t site = 0; site < sites.size(); ++site) {
        if (sites[site].element == name) site_of_type[type] = int(site);
        known += " " + sites[site].element;
      }
      if (site_of_type[type] == kIgnored && name != "NULL") {
        host_.fail_here(owner + " has no element " + name + "; it has" + known);
      }
    }
    if (*std::max_element(site_of_type.begin(), site_of_type.end()) == kIgnored) {
      host_.fail_everywhere("every atom type is NULL");
    }
    // Unused by LAMMPS; an ignored type would slow the kernels.
    site_of_type[0] = site_of_type[1];
    return site_of_type;
  }

  std::vector<int> map_response_types() const {
    if (model_.response.empty()) {
      host_.fail_here(file_ + " has no dipole or polarizability: fit them with `--targets`");
    }
    return map_types(model_.response, "the response of " + file_);
  }

  void start_evaluator() {
    responder_.reset();
    evaluator_.reset();
    error_bars_.reset();
    has_errors_ = false;
    Options options;
    options.threads = threads_ = host_.setting("nthreads");
    if (!keywords_.potential) {
      site_of_type_ = map_response_types();
      return;
    }
    if (model_.sites.empty()) {
      host_.fail_here(file_ +
                      " has no energies or forces. For its response alone, write "
                      "`pair_style deltace potential no`");
    }
    site_of_type_ = map_types(model_.sites, file_);
    try {
      evaluator_.emplace(model_, options);
    } catch (const Error& failure) {
      host_.fail_here(failure.what());
    }
  }

  ErrorBars& error_bars() {
    if (!evaluator_) host_.fail_everywhere("with `potential no` there are no force_errors");
    try {
      return error_bars_ ? *error_bars_ : error_bars_.emplace(host_, *comm, model_, threads_);
    } catch (const Error& failure) {
      host_.fail_here(file_ + ": " + failure.what());
    }
  }

  void warn_once(const Departure& departure) {
    if (std::exchange(has_warned_, true)) return;
    host_.warn(host_.in_words(departure.described()) +
               ". Results there are unreliable; `fix pair` with force_errors says by how much. "
               "Each rank says this only once");
  }

  /// A response that nothing asks for costs nothing, not even its cutoff.
  void prepare_responder() {
    has_compute_ = !modify->get_compute_by_style(kComputeStyle).empty();
    if ((keywords_.has_field() || keywords_.charge != 0) && !contents_of(model_.response).dipole) {
      host_.fail_here(file_ +
                      " has no dipole for a field or charge: fit one with `--targets dipole`");
    }
    if (!keywords_.has_field() && (!has_compute_ || model_.response.empty())) {
      responder_.reset();
    } else if (responder_) {
      responder_->forget();
    } else {
      const std::vector<int> sites = map_response_types();
      const Responder::Settings settings{sites, cutoff_among(model_.response, sites),
                                         keywords_.charge, keywords_.field, threads_};
      try {
        responder_.emplace(host_, group, model_, settings);
      } catch (const Error& failure) {
        host_.fail_here(failure.what());
      }
    }
  }

  /// The field's energy has no part that belongs to a type, since charges are shared out.
  double common_scale() const {
    std::optional<double> common;
    for (size_t type = 1; type < scale_of_type_.size(); ++type) {
      if (site_of_type_[type] == kIgnored) continue;
      if (common && common != scale_of_type_[type]) {
        host_.fail_everywhere("in a field, scale must be the same for all types: use `* *`");
      }
      common = scale_of_type_[type];
    }
    return *common;
  }

  /// LAMMPS leaves a pair out of its lists when both of its weights are zero. Bond types count,
  /// not bonds, since a run can create those.
  void check_special_bonds() const {
    if (host_.setting("nbondtypes") <= 0) return;
    const double *lj = host_.global<double>("special_lj"),
                 *coulomb = host_.global<double>("special_coul");
    for (int level = 1; level <= 3; ++level) {
      if (lj[level] != 0 || coulomb[level] != 0) continue;
      host_.fail_everywhere(
          "special_bonds hides 1-" + std::to_string(level + 1) +
          " neighbours from the model. Use `special_bonds lj/coul 1 1 1`, or write "
          "1e-100 for each 0 if other styles need the exclusions");
    }
  }

  /// fix ipi drops an atom that has diffused more than two box lengths, and LAMMPS looks for lost
  /// atoms only when it prints.
  void check_no_atom_is_lost() const {
    if (group->count(0) == *host_.global<int64_t>("natoms")) return;
    host_.fail_everywhere(
        "fix ipi lost atoms far outside the box: give i-PI's <ffsocket> pbc=\"true\"");
  }

  /// To try a deletion, fix gcmc takes the atom out of the group `all` and of the neighbour lists.
  /// It must not keep the energy of an isolated atom, which would bias the acceptance.
  void choose_centres(Atoms& atoms) {
    const int* const groups = host_.per_atom<int>("mask");
    const auto exists = [groups](int atom) { return groups[atom] & kGroupAll; };
    const int *const first = list->ilist, *const last = first + list->inum;
    atoms.centres = first;
    atoms.centre_count = list->inum;
    if (std::all_of(first, last, exists)) return;
    existing_.clear();
    std::copy_if(first, last, std::back_inserter(existing_), exists);
    atoms.centres = existing_.data();
    atoms.centre_count = int(existing_.size());
  }

  const Host host_{"pair_style deltace", lmp, error, screen, logfile};
  Keywords keywords_;
  std::string file_;
  std::vector<std::string> elements_;  ///< By type, from 1 on.
  Model model_;
  std::optional<Evaluator> evaluator_;
  std::optional<Responder> responder_;
  std::optional<ErrorBars> error_bars_;
  int wants_errors_ = 0;  ///< What `fix pair` sets for the steps on which it extracts them.
  bool has_errors_ = false, has_warned_ = false;
  int threads_ = 0;
  bool serves_ipi_ = false, has_compute_ = false;
  double cutoff_ = 0, energy_unit_ = 1;
  std::vector<int> site_of_type_, existing_;
  std::vector<double> scale_of_type_;
  double** scale_ = nullptr;  ///< What fix adapt writes to. The diagonal scales site energies.
  TypeTable<int> setflag_table_;
  TypeTable<double> cutsq_table_, scale_table_;
};

}  // namespace

Responder* responder_of(LAMMPS_NS::Pair& pair) {
  return static_cast<PairDeltace&>(pair).responder();
}

}  // namespace deltace

void* deltace_new_pair(void* host, const char** mismatch) {
  const auto lammps = static_cast<LAMMPS_NS::LAMMPS*>(host);
  *mismatch = deltace::pair_mismatch(lammps);
  return *mismatch ? nullptr : static_cast<LAMMPS_NS::Pair*>(new deltace::PairDeltace(lammps));
}
