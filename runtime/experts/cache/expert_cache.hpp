// What decides where experts go. It moves no bytes.
#pragma once

#include "runtime/experts/cache/directory.hpp"
#include "runtime/experts/cache/heat.hpp"
#include "runtime/experts/cache/policy.hpp"
#include "runtime/experts/cache/survey.hpp"
#include "runtime/experts/settings.hpp"

namespace strata::experts {

// Each part reads those before it.
struct ExpertCache {
  // `plan` must outlive it.
  ExpertCache(const memory::MemoryPlan& plan, const Settings& settings, Bounces bounces);
  ExpertCache(const ExpertCache&) = delete;
  ExpertCache& operator=(const ExpertCache&) = delete;

  Heat heat;
  Directory directory;
  Survey survey;
  Policy policy;
};

}  // namespace strata::experts
