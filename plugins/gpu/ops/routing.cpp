// `route` and `post`. For a window they are one launch, since the host is waiting.
#include "plugins/gpu/device/words.hpp"
#include "plugins/gpu/lowering/ops.hpp"

namespace strata::gpu {
namespace {

constexpr uint32_t route_threads = window_rows_limit * warp_size;
constexpr uint32_t keys_per_lane = 16;

struct Route {
  const float* logits;
  uint32_t* choices;
  float* weights;
  uint32_t rows;
  uint32_t expert_count;
  uint32_t choices_per_row;
};

struct Post {
  const uint32_t* choices;
  const float* x;  // may be null
  uint32_t* host_choices;
  float* host_x;
  size_t choice_count;
  size_t x_count;
  Mailbox mailbox;
};

struct RouteAndPost {
  Route route;
  Post post;  // without host_choices, there is none
};

// A warp picks a row's experts one after the other: each time the best that comes after the one before. The
// first keys stay in registers. Lane j ends up with choice j.
STRATA_INLINE uint32_t route_row(const Route& route, uint32_t row) {
  const float* logits = route.logits + size_t{row} * route.expert_count;
  uint32_t keys[keys_per_lane];
  STRATA_UNROLL
  for (uint32_t i = 0, expert = lane_index(); i < keys_per_lane; ++i, expert += warp_size) {
    const uint32_t key = sort_key(logits[min(expert, route.expert_count - 1)]);
    keys[i] = expert < route.expert_count ? key : 0;
  }
  uint2 previous{~0U, 0};  // its key and its index
  uint2 own{0, 0};
  for (uint32_t j = 0; j < route.choices_per_row; ++j) {
    uint2 best{0, ~0U};
    STRATA_UNROLL
    for (uint32_t i = 0; i < keys_per_lane; ++i) {
      if (keys[i] > best.x) best = {keys[i], i * warp_size + lane_index()};
    }
    for (uint32_t expert = keys_per_lane * warp_size + lane_index(); expert < route.expert_count; expert += warp_size) {
      const uint32_t key = sort_key(logits[expert]);
      if (key > best.x && (key < previous.x || (key == previous.x && expert > previous.y))) best = {key, expert};
    }
    previous.x = warp_max(best.x);
    previous.y = warp_min(best.x == previous.x ? best.y : ~0U);
    STRATA_UNROLL
    for (uint32_t i = 0; i < keys_per_lane; ++i) {
      if (i * warp_size + lane_index() == previous.y) keys[i] = 0;
    }
    if (lane_index() == j) own = previous;
  }
  const bool is_choice = lane_index() < route.choices_per_row;
  const float largest = from_sort_key(warp_max(own.x));
  const float mass = is_choice ? expf(from_sort_key(own.x) - largest) : 0.0F;
  const float weight = mass / warp_sum(mass);
  if (is_choice) {
    route.choices[size_t{row} * route.choices_per_row + lane_index()] = own.y;
    route.weights[size_t{row} * route.choices_per_row + lane_index()] = weight;
  }
  return own.y;
}

// Thread `index` of `count` copies its share.
STRATA_INLINE void post_x(const Post& post, size_t index, size_t count) {
  if (post.x == nullptr) return;
  const bool is_aligned = (reinterpret_cast<uintptr_t>(post.x) | reinterpret_cast<uintptr_t>(post.host_x)) % 16 == 0;
  const size_t quads = is_aligned ? post.x_count / 4 : 0;
  STRATA_UNROLL_BY(4)
  for (size_t i = index; i < quads; i += count) store(post.host_x + 4 * i, load<float4>(post.x + 4 * i));
  for (size_t i = 4 * quads + index; i < post.x_count; i += count) post.host_x[i] = post.x[i];
}

// A warp for each row. With a post there is one block, and the warps without a row copy x meanwhile.
STRATA_KERNEL(route_threads, 1) route_rows(const RouteAndPost with) {
  const Route& route = with.route;
  const uint32_t ticket = with.post.mailbox.ticket();
  const bool posts = with.post.host_choices != nullptr;
  const uint32_t row = blockIdx.x * warp_count() + warp_index();
  if (row < route.rows) {
    const uint32_t choice = route_row(route, row);
    if (posts && lane_index() < route.choices_per_row) {
      with.post.host_choices[row * route.choices_per_row + lane_index()] = choice;
    }
  }
  if (!posts) return;
  const uint32_t first_copier = route.rows < warp_count() / 2 ? route.rows * warp_size : 0;
  if (threadIdx.x >= first_copier) post_x(with.post, threadIdx.x - first_copier, route_threads - first_copier);
  with.post.mailbox.announce_post(ticket);
}

// With a mailbox there is one block.
STRATA_KERNEL(route_threads, 1) post_rows(const Post post) {
  const size_t index = size_t{blockIdx.x} * route_threads + threadIdx.x;
  const size_t count = size_t{gridDim.x} * route_threads;
  for (size_t i = index; i < post.choice_count; i += count) post.host_choices[i] = post.choices[i];
  post_x(post, index, count);
  post.mailbox.announce_post(post.mailbox.ticket());
}

Post post_of(Lowering& to, const strata_op_post& op) {
  const auto elements = [&](strata_value_id id) {
    return id == STRATA_NO_VALUE ? 0 : size_t{to.value(id).rows} * to.value(id).columns;
  };
  return {to.data<uint32_t>(op.choices),
          to.data(op.x),
          to.data<uint32_t>(op.host_choices),
          to.data(op.host_x),
          elements(op.choices),
          elements(op.x),
          to.begin_post()};
}

}  // namespace

void lower(Lowering& to, const strata_op_route& op) {
  const strata_value& choices = to.value(op.choices);
  require(choices.columns <= warp_size, "route", "at most 32 experts per token");
  RouteAndPost with{{to.data(op.logits), to.data<uint32_t>(op.choices), to.data(op.weights), choices.rows,
                     to.value(op.logits).columns, choices.columns}};
  const auto* post = to.next<strata_op_post>();
  if (post != nullptr && post->choices == op.choices && post->x != op.weights && choices.rows <= window_rows_limit) {
    to.fuse_next();
    with.post = post_of(to, *post);
  }
  to.launch(route_rows, {ceil_div(choices.rows, route_threads / warp_size)}, route_threads, with);
}

void lower(Lowering& to, const strata_op_post& op) {
  const Post post = post_of(to, op);
  to.launch(post_rows, {post.mailbox.flags != nullptr ? 1 : to.multiprocessors()}, route_threads, post);
}

}  // namespace strata::gpu
