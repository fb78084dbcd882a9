// Finds the indices for which `at` is called, and what their axes are to the other tensors.
#include <oneop/detail/plan.h>

#include "core.h"

namespace oneop {
namespace {

using detail::Definition;
using detail::Domain;

// Which batch axis one axis is: its letter, or how far it is from the end of the leading axes as a
// negative number, or 0 if it is none.
int batch_axis(const core::Port& port, int rank, int axis) {
  const std::string_view axes = port.batch_axes;
  const auto length = static_cast<int>(axes.size());
  if (core::takes_leading_axes(axes)) return min(axis - (rank - (length - 3)), 0);
  return axis < length && axes[axis] != '_' ? axes[axis] : 0;
}

Domain over_names(const Definition& definition, const Tensor* tensors) {
  Domain domain;
  for (const int name : definition.domain) {
    const int axis = domain.indices.rank++;
    domain.indices.shape[axis] = core::extent_named(definition, tensors, name);
    domain.batch[axis] = static_cast<unsigned char>(definition.axis_names[name].batch);
    domain.names[axis] = name;
  }
  domain.elements = domain.indices.count();
  return domain;
}

Domain over_tensor(const Definition& definition, const detail::AtForm& form,
                   const Tensor* tensors) {
  size_t indexed = definition.inputs.size();
  for (size_t n = 0; n < definition.tensor_count(); ++n) {
    if (definition.port(n).indexes) indexed = n;
  }
  const core::Port& port = definition.port(indexed);
  const Tensor& whole = tensors[indexed];
  core::insist(whole.present(), "at() is called for the indices of ", port.name,
               ", which is absent. Choose others with over() or indexes()");
  core::insist(whole.rank >= form.inner_rank, "kInnerRank exceeds the rank of ", port.name);
  Domain domain{whole, whole.count()};
  domain.indices.rank -= form.inner_rank;
  core::insist(form.coordinates < 0 || form.coordinates == domain.indices.rank, "at() takes ",
               form.coordinates, " coordinates, but ", port.name, " has ", domain.indices.rank,
               " axes. Name the kernel's axes with over(), or fix the rank with a shape() that has "
               "no \"...\"");
  const int leading = whole.rank - static_cast<int>(port.shape.axes.size());
  for (int axis = 0; axis < domain.indices.rank; ++axis) {
    domain.batch[axis] = batch_axis(port, whole.rank, axis);
    if (axis >= leading) domain.names[axis] = port.shape.axes[axis - leading].name();
  }
  return domain;
}

}  // namespace

Domain detail::domain_of(const Definition& definition, const AtForm& form, const Tensor* tensors) {
  Domain domain = definition.over != nullptr ? over_names(definition, tensors)
                                             : over_tensor(definition, form, tensors);
  domain.lane_axis = form.lane_axis;
  domain.lane_name = form.lane_axis < 0 ? definition.team_axis : domain.names[form.lane_axis];
  for (int axis = 0; axis < domain.indices.rank; ++axis) {
    const int name = domain.names[axis];
    if (name >= 0 && definition.axis_names[name].apart) domain.apart |= 1U << axis;
  }
  return domain;
}

int core::axis_named(const Port& port, const Layout& tensor, int name) {
  if (!tensor.present()) return -1;
  const auto& axes = port.shape.axes;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (axes[i].name() == name) return tensor.rank - static_cast<int>(axes.size() - i);
  }
  return -1;
}

int64_t core::extent_named(const Definition& definition, const Tensor* tensors, int name) {
  for (size_t n = 0; n < definition.tensor_count(); ++n) {
    const int axis = axis_named(definition.port(n), tensors[n], name);
    if (axis >= 0) return tensors[n].shape[axis];
  }
  throw std::logic_error(text("the kernel needs the extent of '", definition.axis_names[name].text,
                              "', which only an absent tensor has"));
}

uint32_t core::axes_that_split(const Domain& domain, const Port& port, const Layout& tensor) {
  uint32_t axes = 0;
  for (int own = 0; own < domain.indices.rank; ++own) {
    if (has(domain.apart, own) && axis_named(port, tensor, domain.names[own]) >= 0)
      axes |= 1U << own;
    const int64_t pieces = domain.indices.shape[own];
    for (int axis = 0; axis < tensor.rank && domain.batch[own] != 0 && pieces > 0; ++axis) {
      if (batch_axis(port, tensor.rank, axis) != domain.batch[own]) continue;
      if (tensor.shape[axis] % pieces == 0) axes |= 1U << own;
    }
  }
  return axes;
}

}  // namespace oneop
