#include "deltace/model.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "deltace/error.hpp"
#include "site_validation.hpp"
#include "text.hpp"

namespace deltace {
namespace {

template <class... Parts>
void require(bool condition, const Parts&... parts) {
  if (!condition) throw ModelError(text(parts...));
}

bool all_finite(const std::vector<double>& values) {
  return std::all_of(values.begin(), values.end(), [](double v) { return std::isfinite(v); });
}

bool within(int32_t index, size_t count) { return index >= 0 && size_t(index) < count; }

bool is_element_name(const std::string& name) {
  const auto allowed = [](char c) { return c > ' ' && c <= '~'; };
  return !name.empty() && name.size() <= 16 && std::all_of(name.begin(), name.end(), allowed);
}

bool is_valid_node(const std::vector<Node>& nodes, size_t index) {
  const Node& node = nodes[index];
  switch (node.kind) {
    case NodeKind::kOne:
      return node.l == 0;
    case NodeKind::kDensity:
      return within(node.l, kMaxDensityL + 1);
    case NodeKind::kCoupling: {
      if (!within(node.left, index) || !within(node.right, index)) return false;
      const int a = nodes[node.left].l, b = nodes[node.right].l;
      return a >= b && node.l >= a - b && node.l <= std::min(a + b, kMaxCoupledL);
    }
    case NodeKind::kComponent:
      return node.l == 0 && within(node.left, index) &&
             within(node.right, size_t(2 * nodes[node.left].l + 1));
    case NodeKind::kInput:
      return within(node.left, kInputL.size()) && node.l == kInputL[node.left];
  }
  return false;
}

void validate_bond(const Bond& bond, const Site& site, const std::string& where) {
  const auto& knots = bond.knots;
  require(knots.size() >= 2 && knots.size() <= kMaxIntervals + 1, where, " has ", knots.size(),
          " knots; the limits are 2 and ", kMaxIntervals + 1);
  require(all_finite(knots) && knots.front() >= 1e-6 && knots.back() <= kMaxCutoff &&
              std::adjacent_find(knots.begin(), knots.end(), std::greater_equal<>()) == knots.end(),
          where, " needs knots that increase from at least 1e-6 to at most ", kMaxCutoff, " Å");
  require(bond.degree >= 1 && bond.degree <= kMaxTableDegree, where, " has polynomials of degree ",
          bond.degree, "; the limits are 1 and ", kMaxTableDegree);
  require(bond.columns >= 1 && bond.columns <= kMaxColumns, where, " has ", bond.columns,
          " radial functions; the limits are 1 and ", kMaxColumns);
  require(bond.coefficients.size() == (knots.size() - 1) * (bond.degree + 1) * bond.columns, where,
          " has a table of the wrong size");
  require(all_finite(bond.coefficients), where, " has a coefficient that is not finite");
  require(all_finite({bond.switch_start, bond.switch_width}) && bond.switch_width >= 0, where,
          " has an invalid switch");
  for (const auto& [column, node] : bond.contributions) {
    require(within(column, size_t(bond.columns)) && within(node, site.nodes.size()) &&
                site.nodes[node].kind == NodeKind::kDensity,
            where, " cannot add column ", column, " to node ", node);
  }
}

void validate_embedding(const Embedding& embedding, const std::string& where) {
  require(!embedding.functions.empty() && embedding.functions.size() < kMaxOutputs, where, " has ",
          embedding.functions.size(), " embedding functions; the limits are 1 and ",
          kMaxOutputs - 1);
  for (const auto& [shape, weight, exponent] : embedding.functions) {
    require(within(int32_t(shape), size_t(Shape::kFloored) + 1) && all_finite({weight, exponent}) &&
                exponent > 0 && (shape != Shape::kShiftedPower || exponent != 1),
            where, " has an invalid embedding function");
  }
  require(within(int32_t(embedding.switch_kind), size_t(Switch::kCrowding) + 1) &&
              all_finite({embedding.switch_start, embedding.switch_width}) &&
              embedding.switch_width >= 0,
          where, " has an invalid switch");
}

void validate_response(const Site& site) {
  const std::string where = "the response of element " + site.element;
  require(site.offset == 0 && site.embedding.is_identity(), where, " is not linear");
  const std::vector<int> inputs = input_counts(site);
  for (const Term& term : site.terms) {
    require(inputs[term.left] + inputs[term.right] == 1, where,
            " has a term without exactly one input");
  }
}

void validate_limits(const Limits& limits, const Site& site) {
  const std::string where = "the limits of element " + site.element;
  const auto is_distance = [](double r) { return r >= 0 && r <= kMaxCutoff; };
  require(limits.shortest.size() == site.bonds.size() &&
              std::all_of(limits.shortest.begin(), limits.shortest.end(), is_distance),
          where, " need a distance of at most ", kMaxCutoff, " Å for each element");
  require(limits.zones.size() <= kMaxZones, where, " have more than ", kMaxZones, " zones");
  for (const auto& [output, cause, low, high] : limits.zones) {
    require(within(output, size_t(site.embedding.outputs())) &&
                within(int32_t(cause), size_t(Cause::kShortBond)) && low < high,
            where, " have an invalid zone");
  }
}

bool is_single(double value) {
  return std::abs(value) <= std::numeric_limits<float>::max() && double(float(value)) == value;
}

/// For sites that run on the potential's neighbour lists, and whose tables a file holds as floats.
void validate_companion(const Sites& sites, const Sites& potential, const std::string& name) {
  require(sites.size() == potential.size(), name, " does not have the potential's elements");
  try {
    validate(sites);
  } catch (const ModelError& error) {
    throw ModelError(name + ": " + error.what());
  }
  for (size_t k = 0; k < sites.size(); ++k) {
    require(sites[k].element == potential[k].element, name,
            " does not have the potential's elements");
    for (size_t other = 0; other < sites.size(); ++other) {
      const Bond& bond = sites[k].bonds[other];
      require(bond.cutoff() == potential[k].bonds[other].cutoff(), name,
              " does not have the potential's cutoffs");
      require(std::all_of(bond.coefficients.begin(), bond.coefficients.end(), is_single), name,
              " has a table that is not of single precision");
    }
  }
}

bool is_size(double value) { return std::isfinite(value) && value >= 0; }

void validate_committee(const Committee& committee, const Sites& potential) {
  const auto& [sites, force_scales, energy_scale] = committee;
  require(force_scales.size() == sites.size() && is_size(energy_scale) &&
              std::all_of(force_scales.begin(), force_scales.end(), is_size),
          "the committee has invalid scales");
  if (sites.empty()) return;
  validate_companion(sites, potential, "the committee");
  const auto is_plain = [](const EmbeddingFunction& function) {
    return function.shape == Shape::kLinear && function.weight == 1;
  };
  for (const Site& site : sites) {
    const auto& functions = site.embedding.functions;
    require(site.offset == 0 && site.embedding.switch_kind == Switch::kNone &&
                std::all_of(functions.begin(), functions.end(), is_plain),
            "the committee is not linear");
    require(within(site.embedding.outputs() - kOwnErrors - 1, kMaxMembers),
            "the committee must have from 1 to ", kMaxMembers, " members");
  }
}

void validate_posterior(const Posterior& posterior, const Sites& potential) {
  const auto& [sites, root, noise] = posterior;
  if (!sites.empty()) validate_companion(sites, potential, "the posterior");
  size_t width = 0;
  for (const Site& site : sites) width += site.terms.size();
  require(root.size() == width * (width + 1) / 2, "the posterior has ", root.size(),
          " numbers for ", width, " terms");
  require(std::all_of(root.begin(), root.end(), [](float v) { return std::isfinite(v); }) &&
              std::all_of(noise.begin(), noise.end(), is_size),
          "the posterior has a number that is not finite, or a negative noise");
}

}  // namespace

void validate_site(const Site& site, const std::vector<std::string>& elements) {
  const std::string where = "element " + site.element;
  require(std::isfinite(site.offset), where, " has an energy offset that is not finite");
  validate_embedding(site.embedding, where);

  long components = 0;
  for (size_t k = 0; k < site.nodes.size(); ++k) {
    require(is_valid_node(site.nodes, k), where, ": node ", k,
            " is invalid, or exceeds l = ", kMaxDensityL, " for densities or l = ", kMaxCoupledL,
            " for couplings");
    components += 2 * site.nodes[k].l + 1;
  }
  require(components <= kMaxComponents, where, " has ", components,
          " node components; the limit is ", kMaxComponents);

  require(site.weights.size() == site.terms.size(), where, " has ", site.terms.size(),
          " terms but ", site.weights.size(), " weights");
  require(all_finite(site.weights), where, " has a weight that is not finite");
  for (size_t k = 0; k < site.terms.size(); ++k) {
    const auto& [left, right, output] = site.terms[k];
    require(within(left, site.nodes.size()) && within(right, site.nodes.size()) &&
                site.nodes[left].l == site.nodes[right].l &&
                within(output, size_t(site.embedding.outputs())),
            where, ": term ", k, " is invalid");
  }

  require(site.bonds.size() == elements.size(), where, " has ", site.bonds.size(), " bonds for ",
          elements.size(), " elements");
  for (size_t k = 0; k < site.bonds.size(); ++k) {
    validate_bond(site.bonds[k], site, text("bond ", site.element, "-", elements[k]));
  }
}

const Sites& Model::potential() const {
  require(!sites.empty(),
          "the model has no energies or forces: it was fitted to response properties alone");
  return sites;
}

double longest_cutoff(const Sites& sites) {
  double longest = 0;
  for (const Site& site : sites) {
    for (const Bond& bond : site.bonds) longest = std::max(longest, bond.cutoff());
  }
  return longest;
}

std::vector<int> input_counts(const Site& site) {
  std::vector<int> counts;
  for (const Node& node : site.nodes) {
    int count = node.kind == NodeKind::kInput;
    if (node.kind == NodeKind::kComponent) count = counts[node.left];
    if (node.kind == NodeKind::kCoupling) count = counts[node.left] + counts[node.right];
    counts.push_back(std::min(count, 2));
  }
  return counts;
}

void validate(const Sites& sites) {
  require(!sites.empty() && sites.size() <= kMaxElements, "the model has ", sites.size(),
          " elements; the limits are 1 and ", kMaxElements);
  std::set<std::string> names;
  std::vector<std::string> elements;
  for (const Site& site : sites) {
    require(is_element_name(site.element),
            "an element's name must be 1 to 16 ASCII characters with no space");
    require(names.insert(site.element).second, "element ", site.element, " appears twice");
    elements.push_back(site.element);
  }
  for (const Site& site : sites) validate_site(site, elements);
}

void validate(const Model& model) {
  if (!model.sites.empty() || model.response.empty()) validate(model.sites);
  if (!model.response.empty()) validate(model.response);
  for (const Site& site : model.response) validate_response(site);
  const auto& [limits, committee, posterior] = model.uncertainty;
  require(limits.empty() || limits.size() == model.sites.size(), "there are ", limits.size(),
          " limits for ", model.sites.size(), " elements");
  for (size_t k = 0; k < limits.size(); ++k) validate_limits(limits[k], model.sites[k]);
  validate_committee(committee, model.sites);
  validate_posterior(posterior, model.sites);
}

}  // namespace deltace
