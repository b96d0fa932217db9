"""The compiled loops of the lasso: coordinate descent on a Gram matrix, with Newton steps."""

import numpy as np

from soric.core.arrays import Floats
from soric.core.compiled import summing_kernel

_MOST_SWEEPS = 100_000


@summing_kernel
def _newton_move(block: Floats, slack: Floats, penalty: Floats, coef: Floats) -> bool:
    """Move towards the optimum for the current signs; False if stopped where one would change."""
    active = np.empty(len(coef), np.int64)
    size = 0
    for j in range(len(coef)):
        if coef[j] != 0:
            active[size] = j
            size += 1
    root = np.empty((size, size))
    step = np.empty(size)
    for i in range(size):
        row = active[i]
        for j in range(i + 1):
            total = block[row, active[j]]
            for k in range(j):
                total -= root[i, k] * root[j, k]
            if j < i:
                root[i, j] = total / root[j, j]
            else:  # The ridge turns a singular direction into a long step, cut short below.
                root[i, i] = np.sqrt(max(total, 0.0) + 1e-11 * block[row, row])
        total = slack[row] - (penalty[row] if coef[row] > 0 else -penalty[row])
        for k in range(i):
            total -= root[i, k] * step[k]
        step[i] = total / root[i, i]
    length, blocker = 1.0, -1
    for i in range(size - 1, -1, -1):
        step[i] /= root[i, i]
        for k in range(i):
            step[k] -= root[i, k] * step[i]
        if penalty[active[i]] > 0 and 0 < -coef[active[i]] / step[i] < length:
            length, blocker = -coef[active[i]] / step[i], i
    for i in range(size):
        row = active[i]
        change = -coef[row] if i == blocker else length * step[i]
        coef[row] += change
        for k in range(len(coef)):
            slack[k] -= change * block[row, k]
    return blocker < 0


@summing_kernel
def descend(gram: Floats, target: Floats, penalty: Floats, coef: Floats, tol: float) -> bool:
    """Coordinate descent on a packed working set, which grows until nothing else violates."""
    p = len(coef)
    slack = np.empty(p)
    excess = np.empty(p)
    working = np.empty(p, np.int64)
    sweeps = 0
    while sweeps < _MOST_SWEEPS:
        for k in range(p):
            slack[k] = target[k]
        for j in range(p):
            value = coef[j]
            if value != 0:
                for k in range(p):
                    slack[k] -= value * gram[j, k]
        worst, worst_outside = 0.0, 0.0
        for j in range(p):
            if coef[j] != 0:
                worst = max(worst, abs(slack[j] - (penalty[j] if coef[j] > 0 else -penalty[j])))
            else:
                excess[j] = abs(slack[j]) - penalty[j] if gram[j, j] > 0 else -1.0
                worst_outside = max(worst_outside, excess[j])
        if max(worst, worst_outside) <= tol:
            return True
        size = 0
        for j in range(p):
            if coef[j] != 0 or excess[j] > 0.1 * worst_outside:
                working[size] = j
                size += 1
        block = np.empty((size, size))
        near_slack, near_penalty, near_coef = np.empty(size), np.empty(size), np.empty(size)
        for i in range(size):
            j = working[i]
            near_slack[i], near_penalty[i], near_coef[i] = slack[j], penalty[j], coef[j]
            for k in range(size):
                block[i, k] = gram[j, working[k]]
        goal = max(0.3 * tol, 0.01 * worst_outside)
        for sweep in range(1, _MOST_SWEEPS):
            sweeps += 1
            moved = 0.0
            for i in range(size):
                pull = near_slack[i] + block[i, i] * near_coef[i]
                shrunk = max(abs(pull) - near_penalty[i], 0.0) / block[i, i]
                change = (shrunk if pull > 0 else -shrunk) - near_coef[i]
                if change != 0:
                    near_coef[i] += change
                    moved = max(moved, abs(change) * block[i, i])
                    for k in range(size):
                        near_slack[k] -= change * block[i, k]
            if moved <= goal:
                break
            period = 8 + size // 6  # So many sweeps cost about one factorisation.
            if sweep % period == 0:
                for _ in range(sweep // period):
                    if _newton_move(block, near_slack, near_penalty, near_coef):
                        break
        for i in range(size):
            coef[working[i]] = near_coef[i]
    return False
