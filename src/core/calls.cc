// The table's functions. They complete a call's arguments, and exceptions stop here.
#include <algorithm>
#include <cstdio>
#include <new>

#include "core.h"

namespace oneop::core {
namespace {

template <class Fn>
int32_t guarded(const OneopCall& call, const Fn& fn) noexcept {
  const auto report = [&](int32_t status, const char* what) {
    std::snprintf(call.error->message, sizeof call.error->message, "%s::%s: %s",
                  detail::identity.name, call.op->name, what);
    return status;
  };
  try {
    fn(*static_cast<const Definition*>(call.op->definition));
    return ONEOP_OK;
  } catch (const std::invalid_argument& problem) {
    return report(ONEOP_INVALID_ARGUMENT, problem.what());
  } catch (const std::bad_alloc&) {
    return report(ONEOP_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& problem) {
    return report(ONEOP_FAILURE, problem.what());
  } catch (...) {
    return report(ONEOP_FAILURE, "the operator threw something that is not a std::exception");
  }
}

// A caller's array, copied and padded only if it is shorter than the signature's.
template <class Item>
class Completed {
 public:
  Completed(const char* what, const Item* items, int32_t given, int32_t declared,
            const Item& missing)
      : items_(items) {
    if (given < 0 || given > declared) reject(what, text("at most ", declared), given);
    if (given == declared) return;
    padded_.assign(static_cast<size_t>(declared), missing);
    std::copy_n(items, given, padded_.begin());
  }

  operator const Item*() const { return padded_.empty() ? items_ : padded_.data(); }

 private:
  const Item* items_;
  std::vector<Item> padded_;
};

Completed<OneopValue> attributes_of(const OneopCall& call) {
  return {"attributes", call.attributes, call.attribute_count, call.op->attribute_count, {}};
}

// An Item is a shape or a tensor.
template <class Item>
Completed<Item> inputs_of(const OneopCall& call, const Item* items) {
  if (call.output_count != call.op->output_count) {
    reject("outputs", text(call.op->output_count), call.output_count);
  }
  Item absent{};
  absent.rank = ONEOP_ABSENT;
  return {"inputs", items, call.input_count, call.op->input_count, absent};
}

}  // namespace

int32_t check_call(OneopCall* call) {
  return guarded(*call, [&](const Definition& op) { check_attributes(op, attributes_of(*call)); });
}

int32_t infer_call(OneopCall* call) {
  return guarded(*call, [&](const Definition& op) {
    infer(op, attributes_of(*call), inputs_of(*call, call->input_shapes), call->output_shapes);
  });
}

int32_t measure_workspace(OneopCall* call) {
  return guarded(*call, [&](const Definition& op) {
    call->workspace_bytes = workspace(op, attributes_of(*call), inputs_of(*call, call->inputs),
                                      call->outputs, call->context);
  });
}

int32_t run_call(OneopCall* call) {
  return guarded(*call, [&](const Definition& op) {
    run(op, attributes_of(*call), inputs_of(*call, call->inputs), call->outputs, call->context);
  });
}

int32_t download_call(OneopCall* call) {
  return guarded(*call, [&](const Definition& op) {
    const Context context(call->context);
    const Tensor from(call->inputs[0]);
    const auto bytes = static_cast<size_t>(from.count() * size_of(from.dtype));
    if (bytes == 0) return;
    if (context.on_cuda() && op.download != nullptr) {
      op.download(context, call->outputs[0].data, from.data, bytes);
    } else {
      insist(!context.on_cuda(), "there is no CUDA kernel");
      std::memcpy(call->outputs[0].data, from.data, bytes);
    }
  });
}

}  // namespace oneop::core
