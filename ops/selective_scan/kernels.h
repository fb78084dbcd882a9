// The scan's kernels. Each lane takes one channel through the sequence, a chunk at a time.
#pragma once

#include <oneop/oneop.h>

namespace oneop::ops::scan {

constexpr int kSteps = 32;  // in a chunk. The backward pass keeps the state at the start of each

template <class C>
using Tile = PerLane<C>[kSteps];

// The arguments, with b and c as [B, G, N, L]. A block is as many channels of a group as fill
// lanes.
struct Scan {
  Tensor u, delta, a, b, c, d, z, bias, state;
  bool softplus;

  Scan grouped() {
    if (b.rank == 3) b.unsqueeze(1), c.unsqueeze(1);
    return *this;
  }
  ONEOP_FN int64_t group_size() const { return u.shape[1] / max<int64_t>(b.shape[1], 1); }
  ONEOP_FN int64_t blocks() const { return ceil_div(group_size(), Lanes::kCount); }
  ONEOP_FN int64_t chunks() const { return ceil_div(u.shape[2], kSteps); }

  template <class Body>
  void for_each_block(const Context& context, const Body& body) const {
    const int64_t work = Lanes::kCount * a.shape[1] * u.shape[2];
    for_each_lanes(context, {u.shape[0], b.shape[1], blocks()}, work, body);
  }
};

// One block's part of one chunk. Lanes beyond the group's last channel hold zeros.
template <class C>
struct Chunk {
  const Lanes& lanes;
  const Scan& scan;
  int64_t batch, group, first, start = 0;
  int count, steps = 0;
  Tile<C> u, step;

  ONEOP_FN Chunk(const Lanes& team, const Scan& arguments)
      : lanes(team), scan(arguments), batch(team.index[0]), group(team.index[1]) {
    const int64_t within = lanes.index[2] * Lanes::kCount;
    first = group * scan.group_size() + within;
    count = static_cast<int>(min<int64_t>(scan.group_size() - within, Lanes::kCount));
  }

  template <class Fn>
  ONEOP_FN void channels(const Fn& fn) const {
    lanes.each(count, [&](int i) { fn(i, first + i); });
  }
  template <class Fn>
  ONEOP_FN PerLane<C> per_channel(const Fn& fn) const {
    PerLane<C> values{};
    channels([&](int i, int64_t channel) { values[i] = fn(channel); });
    return values;
  }
  template <class Fn>
  ONEOP_FN void each(const Fn& fn) const {
    for (int t = 0; t < steps; ++t) lanes.each([&](int i) { fn(t, i); });
  }
  ONEOP_FN void read(const Tensor x, Tile<C>& tile) const {
    if (count < Lanes::kCount) each([&](int t, int i) { tile[t][i] = 0; });
    lanes.each(count, [&](int i) {
      for (int t = 0; t < steps; ++t) tile[t][i] = x.get<C>(batch, first + i, start + t);
    });
  }
  ONEOP_FN void write(const Tensor x, const Tile<C>& tile) const {
    lanes.each(x.count() > 0 ? count : 0, [&](int i) {
      for (int t = 0; t < steps; ++t) x.set(tile[t][i], batch, first + i, start + t);
    });
  }

  ONEOP_FN void start_from(const View<C>& states) const {
    for (int64_t n = 0; n < scan.a.shape[1]; ++n) {
      channels([&](int, int64_t k) { states(batch, k, n) = scan.state.get<C>(batch, k, n); });
    }
  }
  ONEOP_FN void load(int64_t number) {
    start = number * kSteps;
    steps = static_cast<int>(min<int64_t>(scan.u.shape[2] - start, kSteps));
    read(scan.u, u), read(scan.delta, step);
    const auto bias = per_channel([&](int64_t channel) { return scan.bias.get<C>(channel); });
    each([&](int t, int i) { step[t][i] += bias[i]; });
    if (scan.softplus) each([&](int t, int i) { step[t][i] = softplus(step[t][i]); });
  }
  ONEOP_FN PerLane<C> rates(int64_t n) const {
    return per_channel([&](int64_t channel) { return scan.a.get<C>(channel, n); });
  }
  // Takes entry n of the state through the chunk, and calls fn(t, lane, decay, kept, c * state).
  template <class Fn>
  ONEOP_FN void advance(int64_t n, PerLane<C>& state, const Fn& fn) const {
    const PerLane<C> rate = rates(n);
    for (int t = 0; t < steps; ++t) {
      const C b = scan.b.get<C>(batch, group, n, start + t);
      const C c = scan.c.get<C>(batch, group, n, start + t);
      lanes.each([&](int i) {
        const C decay = oneop::exp(step[t][i] * rate[i]), kept = decay * state[i];
        state[i] = kept + step[t][i] * u[t][i] * b;
        fn(t, i, decay, kept, c * state[i]);
      });
    }
  }
};

template <class C>
struct Forward {
  Scan scan;
  Tensor y;
  View<C> states;  // [B, D, N]

  ONEOP_FN void operator()(const Lanes& lanes) const {
    Chunk<C> chunk(lanes, scan);
    const int64_t batch = chunk.batch;
    const auto d = chunk.per_channel([&](int64_t channel) { return scan.d.get<C>(channel); });
    chunk.start_from(states);
    for (int64_t number = 0; number < scan.chunks(); ++number) {
      chunk.load(number);
      Tile<C> sum, z;
      chunk.each([&](int t, int i) { sum[t][i] = 0; });
      for (int64_t n = 0; n < scan.a.shape[1]; ++n) {
        auto state = chunk.per_channel([&](int64_t channel) { return states(batch, channel, n); });
        chunk.advance(n, state, [&](int t, int i, C, C, C term) { sum[t][i] += term; });
        chunk.channels([&](int i, int64_t channel) { states(batch, channel, n) = state[i]; });
      }
      if (scan.d.present()) chunk.each([&](int t, int i) { sum[t][i] += d[i] * chunk.u[t][i]; });
      if (scan.z.present()) {
        chunk.read(scan.z, z);
        chunk.each([&](int t, int i) { sum[t][i] *= z[t][i] * sigmoid(z[t][i]); });
      }
      chunk.write(y, sum);
    }
  }
};

// Sums whose terms come from several blocks or sequences. Total adds those up afterwards.
template <class C>
struct Scratch {
  View<C> starts, carried, a, b, c, d, bias;

  Scratch(Workspace& workspace, const Scan& scan) {
    const int64_t batch = scan.u.shape[0], channels = scan.u.shape[1], size = scan.a.shape[1];
    starts = workspace.take<C>({batch, channels, size, max<int64_t>(scan.chunks(), 1)});
    for (View<C>* each : {&carried, &a}) *each = workspace.take<C>({batch, channels, size});
    for (View<C>* each : {&d, &bias}) *each = workspace.take<C>({batch, channels});
    for (View<C>* each : {&b, &c}) {
      *each = workspace.take<C>({batch, scan.b.shape[1], scan.blocks(), size, scan.u.shape[2]});
    }
  }
};

template <class C>
struct Total {
  const C* terms;  // [outer, count, inner]
  int64_t count, inner;
  Tensor result;

  ONEOP_FN void operator()(int64_t i) const {
    C sum = 0;
    for (int64_t k = 0; k < count; ++k) sum += terms[(i / inner * count + k) * inner + i % inner];
    result.set(sum, result.index(i, result.rank));
  }
};

template <class C>
struct Backward {
  Scan scan;
  Scratch<C> sums;
  Tensor grad_y, grad_last_state, grad_u, grad_delta, grad_z, grad_state;

  ONEOP_FN void operator()(const Lanes& lanes) const {
    Chunk<C> chunk(lanes, scan);
    const int64_t batch = chunk.batch, size = scan.a.shape[1];
    chunk.start_from(sums.starts);
    for (int64_t number = 0; number + 1 < scan.chunks(); ++number) {
      chunk.load(number);
      for (int64_t n = 0; n < size; ++n) {
        auto state = chunk.per_channel([&](int64_t k) { return sums.starts(batch, k, n, number); });
        chunk.advance(n, state, [](int, int, C, C, C) {});
        chunk.channels([&](int i, int64_t k) { sums.starts(batch, k, n, number + 1) = state[i]; });
      }
    }
    chunk.channels([&](int, int64_t k) {
      sums.d(batch, k) = sums.bias(batch, k) = 0;
      for (int64_t n = 0; n < size; ++n) {
        sums.a(batch, k, n) = 0, sums.carried(batch, k, n) = grad_last_state.get<C>(batch, k, n);
      }
    });
    for (int64_t number = scan.chunks(); number-- > 0;) go_back(chunk, number);
    for (int64_t n = 0; n < size && grad_state.count() > 0; ++n) {
      chunk.channels(
          [&](int, int64_t k) { grad_state.set(sums.carried(batch, k, n), batch, k, n); });
    }
  }

  // Recomputes a chunk's states, one entry at a time, and carries their gradient to its start.
  ONEOP_FN void go_back(Chunk<C>& chunk, int64_t number) const {
    const Lanes& lanes = chunk.lanes;
    const int64_t batch = chunk.batch, group = chunk.group, block = lanes.index[2];
    const auto& u = chunk.u;
    const auto& step = chunk.step;
    Tile<C> upstream, by_z, y, by_input, by_step, decays, kept;  // the input is step * u
    chunk.load(number), chunk.read(grad_y, upstream);
    if (scan.z.present()) {
      chunk.read(scan.z, by_z);
      chunk.each([&](int t, int i) {
        const C z = by_z[t][i], gate = sigmoid(z);
        by_z[t][i] = upstream[t][i] * gate * (1 + z * (1 - gate));
        upstream[t][i] *= z * gate;
      });
    }
    chunk.each([&](int t, int i) { y[t][i] = by_input[t][i] = by_step[t][i] = 0; });
    for (int64_t n = 0; n < scan.a.shape[1]; ++n) {
      auto state = chunk.per_channel([&](int64_t k) { return sums.starts(batch, k, n, number); });
      chunk.advance(n, state, [&](int t, int i, C decay, C old, C term) {
        decays[t][i] = decay, kept[t][i] = old, y[t][i] += term;
      });
      auto carried = chunk.per_channel([&](int64_t k) { return sums.carried(batch, k, n); });
      PerLane<C> rate = chunk.rates(n), by_rate{};
      for (int t = chunk.steps - 1; t >= 0; --t) {
        const int64_t time = chunk.start + t;
        const C b = scan.b.get<C>(batch, group, n, time), c = scan.c.get<C>(batch, group, n, time);
        const C by_c = lanes.sum(
            [&](int i) { return upstream[t][i] * (kept[t][i] + step[t][i] * u[t][i] * b); });
        const C by_b = lanes.sum([&](int i) {
          const C by_state = carried[i] + upstream[t][i] * c, by_exponent = by_state * kept[t][i];
          by_input[t][i] += by_state * b, by_step[t][i] += by_exponent * rate[i];
          by_rate[i] += by_exponent * step[t][i], carried[i] = by_state * decays[t][i];
          return by_state * step[t][i] * u[t][i];
        });
        lanes.once([&] {
          sums.b(batch, group, block, n, time) = by_b, sums.c(batch, group, block, n, time) = by_c;
        });
      }
      chunk.channels([&](int i, int64_t k) {
        sums.carried(batch, k, n) = carried[i], sums.a(batch, k, n) += by_rate[i];
      });
    }
    PerLane<C> d = chunk.per_channel([&](int64_t k) { return scan.d.get<C>(k); }), by_d{},
               by_bias{};
    chunk.each([&](int t, int i) {
      const C slope = scan.softplus ? -oneop::expm1(-step[t][i]) : 1;
      by_step[t][i] = (by_step[t][i] + by_input[t][i] * u[t][i]) * slope;
      by_input[t][i] = by_input[t][i] * step[t][i] + upstream[t][i] * d[i];
      by_d[i] += upstream[t][i] * u[t][i], by_bias[i] += by_step[t][i];
    });
    chunk.write(grad_u, by_input), chunk.write(grad_delta, by_step);
    chunk.channels(
        [&](int i, int64_t k) { sums.d(batch, k) += by_d[i], sums.bias(batch, k) += by_bias[i]; });
    if (!scan.z.present()) return;
    chunk.each([&](int t, int i) { by_z[t][i] *= y[t][i] + d[i] * u[t][i]; });
    chunk.write(grad_z, by_z);
  }
};

}  // namespace oneop::ops::scan
