#include "plan_hessian.hpp"

#include <algorithm>
#include <numeric>

#include "deltace/error.hpp"
#include "text.hpp"

namespace deltace {
namespace {

constexpr size_t kMaxDensities = 1 << 15, kMaxSteps = 1 << 24;

/// Passes are planned 64 at a time, with one bit each.
using Passes = uint64_t;
constexpr int kPassesAtOnce = 64;

void require_at_most(size_t count, size_t limit, const char* what) {
  if (count <= limit) return;
  throw ModelError(
      text("the model is too large for Hessians: an element needs over ", limit, " ", what));
}

/// A set of passes for each component of each node.
struct Marks : std::vector<Passes> {
  using vector::vector;

  Passes any_of(Range block) const {
    Passes passes = 0;
    for (int m = 0; m < block.size; ++m) passes |= (*this)[block.offset + m];
    return passes;
  }
  void add(Range block, Passes passes) {
    for (int m = 0; passes && m < block.size; ++m) (*this)[block.offset + m] |= passes;
  }
};

struct Blocks {
  Range left, right, product;

  Blocks(const CouplingRun& run, const Link& link)
      : left{link.left, 2 * run.left_l + 1},
        right{link.right, 2 * run.right_l + 1},
        product{link.product, 2 * run.l + 1} {}
};

/// The non-zero blocks of the panels, by the offsets of their nodes.
std::vector<FormEntry> form_entries(const QuadraticForm& form) {
  std::vector<FormEntry> entries;
  for (const PanelRun& run : form.runs) {
    const int32_t* column = run.columns.data();
    const double* weight = run.weights.data();
    for (const Panel& panel : run.panels) {
      for (int c = 0; c < panel.column_count; ++c, ++column) {
        for (int r = 0; r < panel.row_count; ++r, ++weight) {
          const Panel::Row& row = panel.rows[r];
          if (*weight != 0)
            entries.push_back({row.value, *column, 2 * run.l + 1, row.output, *weight});
        }
      }
    }
  }
  return entries;
}

/// The components of the densities, most used first. A pass finds only the rows up to its own seed,
/// so a seed that moves many nodes has few rows to find.
std::vector<int32_t> order_seeds(const SitePlan& plan, const std::vector<FormEntry>& form) {
  std::vector<int> uses(plan.node_end);
  const auto count = [&](Range block) {
    for (int m = 0; m < block.size; ++m) ++uses[block.offset + m];
  };
  for (const FormEntry& entry : form) count({entry.source, entry.size});
  for (const CouplingRun& run : plan.couplings) {
    for (const Link& link : run.links) {
      count(Blocks(run, link).left);
      count(Blocks(run, link).right);
    }
  }
  std::vector<int32_t> seeds(plan.density_end - 1);
  std::iota(seeds.begin(), seeds.end(), 1);
  std::stable_sort(seeds.begin(), seeds.end(), [&](int a, int b) { return uses[a] > uses[b]; });
  return seeds;
}

/// Plans the passes for up to 64 seeds, from number `first` on. `steps` counts what is stored.
class PassPlanner {
 public:
  PassPlanner(const SitePlan& plan, const std::vector<int32_t>& seeds, int first,
              ColumnPass* passes, size_t& steps)
      : plan_(plan), passes_(passes), steps_(steps) {
    const int count = std::min(kPassesAtOnce, int(seeds.size()) - first);
    const Passes all = ~Passes(0) >> (kPassesAtOnce - count);
    for (int k = 0; k < first; ++k) wanted_[seeds[k]] = all;
    for (int bit = 0; bit < count; ++bit) {
      const int seed = passes[bit].seed = seeds[first + bit];
      moved_[seed] = read_[seed] = Passes(1) << bit;
      wanted_[seed] = all & all << bit;
    }
    for (const CouplingRun& run : plan.couplings) {
      for (const Link& link : run.links) {
        const auto [left, right, product] = Blocks(run, link);
        moved_.add(product, moved_.any_of(left) | moved_.any_of(right));
        wanted_.add(product, wanted_.any_of(left) | wanted_.any_of(right));
      }
    }
  }

  /// Lists each pass's results by their offsets; `plan_strips` gives them their places.
  void plan(const std::vector<FormEntry>& form) {
    for (const FormEntry& entry : form) plan_entry(entry);
    for (size_t k = plan_.couplings.size(); k-- > 0;) plan_reverse(plan_.couplings[k]);
    for (const CouplingRun& run : plan_.couplings) plan_forward(run);
    for (int k = 1; k < plan_.density_end; ++k) {
      each(changed_[k] & wanted_[k], [&](ColumnPass& pass) { pass.results.push_back({k, 0}); });
    }
    for (int k = 0; k < plan_.node_end; ++k) read_[k] &= moved_[k];
    plan_clearing(read_, kTangents);
    plan_clearing(changed_, kGradientTangents);
  }

 private:
  int at(Part part, int offset) const { return part * plan_.node_end + offset; }

  template <class Visit>
  void each(Passes passes, Visit visit) {
    if (passes) require_at_most(steps_, kMaxSteps, "steps");
    for (; passes; passes &= passes - 1, ++steps_) visit(passes_[__builtin_ctzll(passes)]);
  }

  /// Gives each pass a run of the links that `choose` picks for it, moved to the given parts.
  template <class Choose>
  void add_run(std::vector<CouplingRun> ColumnPass::* list, const CouplingRun& run,
               std::array<Part, 3> parts, Choose choose) {
    Passes started = 0;
    for (const Link& link : run.links) {
      const Passes chosen = choose(Blocks(run, link));
      each(chosen & ~started, [&](ColumnPass& pass) {
        (pass.*list).push_back({run.left_l, run.right_l, run.l, {}, run.table});
      });
      started |= chosen;
      const Link moved{at(parts[0], link.left), at(parts[1], link.right),
                       at(parts[2], link.product)};
      each(chosen, [&](ColumnPass& pass) { (pass.*list).back().links.push_back(moved); });
    }
  }

  void plan_entry(const FormEntry& entry) {
    const auto live = [&](int m) { return moved_[entry.source + m] & wanted_[entry.target + m]; };
    const auto add = [&](Passes passes, int first, int size) {
      const FormEntry part{at(kGradientTangents, entry.target + first), entry.source + first, size,
                           entry.output, entry.weight};
      each(passes, [&](ColumnPass& pass) { pass.form.push_back(part); });
      read_.add({part.source, size}, passes);
      changed_.add({entry.target + first, size}, passes);
    };
    Passes some = 0, several = 0;
    for (int m = 0; m < entry.size; ++m) {
      several |= some & live(m);
      some |= live(m);
    }
    add(several, 0, entry.size);
    for (int m = 0; some != several && m < entry.size; ++m) add(live(m) & ~several, m, 1);
  }

  /// The links keep their factors' offsets: the kernel points them at the right parts.
  void plan_reverse(const CouplingRun& run) {
    const auto change_factors = [&](const Blocks& blocks, Passes passes) {
      changed_.add(blocks.left, passes);
      changed_.add(blocks.right, passes);
      return passes;
    };
    add_run(&ColumnPass::reverse, run, {}, [&](const Blocks& blocks) {
      return change_factors(blocks,
                            changed_.any_of(blocks.product) & wanted_[blocks.product.offset]);
    });
    constexpr Part kNext = Part(kGradients - kGradientTangents);
    add_run(&ColumnPass::moved_factors, run, {Part{}, Part{}, kNext}, [&](const Blocks& blocks) {
      const Passes from_left = moved_.any_of(blocks.left) & wanted_.any_of(blocks.right);
      const Passes from_right = moved_.any_of(blocks.right) & wanted_.any_of(blocks.left);
      const Passes product_is_read = read_.any_of(blocks.product);
      read_.add(blocks.left, from_left | product_is_read);
      read_.add(blocks.right, from_right | product_is_read);
      read_.add(blocks.product, product_is_read);
      return change_factors(blocks, from_left | from_right);
    });
  }

  void plan_forward(const CouplingRun& run) {
    add_run(&ColumnPass::forward, run, {kTangents, kValues, kTangents}, [&](const Blocks& blocks) {
      return moved_.any_of(blocks.left) & read_[blocks.product.offset];
    });
    add_run(&ColumnPass::forward, run, {kValues, kTangents, kTangents}, [&](const Blocks& blocks) {
      return moved_.any_of(blocks.right) & read_[blocks.product.offset];
    });
  }

  void plan_clearing(const Marks& written, Part part) {
    Passes before = 0;
    for (int k = 0; k <= plan_.node_end; ++k) {
      const Passes now = k < plan_.node_end ? written[k] : 0;
      each(now & ~before, [&](ColumnPass& pass) { pass.written.push_back({at(part, k), 0}); });
      each(before & ~now, [&](ColumnPass& pass) {
        pass.written.back().size = at(part, k) - pass.written.back().offset;
      });
      before = now;
    }
  }

  const SitePlan& plan_;
  ColumnPass* passes_;
  size_t& steps_;
  Marks moved_ = Marks(plan_.node_end);    ///< The node depends on the seed.
  Marks wanted_ = Marks(plan_.node_end);   ///< The node depends on a row that the pass must find.
  Marks read_ = Marks(plan_.node_end);     ///< Some step needs the node's tangent.
  Marks changed_ = Marks(plan_.node_end);  ///< Some step writes the tangent of its gradient.
};

/// Lays out both halves of C, and tells each pass where its results go.
void plan_strips(const SitePlan& plan, HessianPlan& hessian) {
  struct Entry {
    int32_t column, pass, source;
  };
  std::vector<std::vector<Entry>> rows(plan.density_end);
  for (int p = 0; p < int(hessian.passes.size()); ++p) {
    ColumnPass& pass = hessian.passes[p];
    for (const Placement result : pass.results) {
      const int source = kGradientTangents * plan.node_end + result.source;
      rows[result.source].push_back({pass.seed, p, source});
      if (result.source != pass.seed) rows[pass.seed].push_back({result.source, p, source});
    }
    pass.results.clear();
  }

  std::vector<int> last_group(plan.density_end, -1), place(plan.density_end, -1);
  std::vector<int> within_group(plan.density_end);
  for (int g = 0; g < int(plan.groups.size()); ++g) {
    const Group& group = plan.groups[g];
    for (int l = 0; l <= group.top_l; ++l) {
      for (int c = group.first_of_l[l]; c < group.first_of_l[l + 1]; ++c) {
        std::fill_n(&last_group[group.channels[c].offset], 2 * l + 1, g);
      }
    }
    HessianGroup& planned = hessian.groups.emplace_back();
    for (int k = 1; k < plan.density_end; ++k) {
      within_group[k] = int(planned.densities.size());
      if (last_group[k] == g) planned.densities.push_back(k);
    }
    for (const Channel channel : group.channels)
      planned.places.push_back(within_group[channel.offset]);

    std::vector<int32_t> fed;
    for (const ColumnPass& pass : hessian.passes) {
      if (last_group[pass.seed] >= 0) fed.push_back(pass.seed);
    }
    for (size_t first = 0; first < fed.size(); first += kStripRows) {
      Strip& strip = planned.strips.emplace_back(Strip{{}, {}, hessian.entry_count});
      for (size_t r = 0; r < kStripRows && first + r < fed.size(); ++r) {
        for (const auto [column, pass, source] : rows[strip.rows[r] = fed[first + r]]) {
          if (last_group[column] != g) continue;
          if (place[column] < 0) {
            place[column] = int(strip.columns.size());
            strip.columns.push_back(column);
          }
          const size_t target = strip.first_entry + place[column] * kStripRows + r;
          hessian.passes[pass].results.push_back({source, int32_t(target)});
        }
      }
      for (int32_t& column : strip.columns) {
        place[column] = -1;
        column = within_group[column];
      }
      hessian.entry_count += kStripRows * strip.columns.size();
      require_at_most(hessian.entry_count, kMaxSteps, "second derivatives by its densities");
    }
  }
}

}  // namespace

HessianPlan plan_hessian(const SitePlan& plan) {
  require_at_most(plan.density_end - 1, kMaxDensities, "density components");
  const std::vector<FormEntry> form = form_entries(plan.quadratic);
  const std::vector<int32_t> seeds = order_seeds(plan, form);
  HessianPlan hessian{std::vector<ColumnPass>(seeds.size()), {}, 0};
  size_t steps = 0;
  for (int first = 0; first < int(seeds.size()); first += kPassesAtOnce) {
    PassPlanner(plan, seeds, first, &hessian.passes[first], steps).plan(form);
  }
  plan_strips(plan, hessian);
  return hessian;
}

}  // namespace deltace
