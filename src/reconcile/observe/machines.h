#pragma once

#include "reconcile/effects.h"
#include "reconcile/scope.h"

// A machine's life from its boot to its release, apart from who gets it.
namespace capacity::reconciling {

// How long a slurmd has to register with Slurm, once its machine has been given a node.
constexpr Seconds kTimeToRegister = 2min;

// Makes a spare of a machine that has booted, or fails its boot on its own word.
void check_in(const View& view, const CheckIn& arrival, State& state, Effects& out);
// Follows each machine's node in Slurm: sees it register, fail or power down. It also fails boots
// that take too long, and ends earmarks. A sweep adopts the strays that jobs run on.
void tend_machines(const View& view, const Scope& scope, State& state, Effects& out);

}  // namespace capacity::reconciling
