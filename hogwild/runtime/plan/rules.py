"""The rules that choose what the user left open, in the order in which they apply.

What is particular to an algorithm is in the methods of its settings class, which these rules call.
"""

from __future__ import annotations

import functools
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gymnasium.envs.registration import EnvSpec

from hogwild import algorithms
from hogwild.components.exploration import ExplorationSettings
from hogwild.config import layers, presets, sources
from hogwild.config.declarations import keys, owners
from hogwild.config.layers import BUDGET_KEYS
from hogwild.config.rules import ANY_CHANGE, BUDGETED_CHANGE, TASK_CHANGE, Draft, Rule
from hogwild.config.settings import FEW_WORKERS, Settings
from hogwild.config.sources import DEFAULT, USER, Value, Values
from hogwild.config.validation import defaults_of, sections
from hogwild.envs.making import suites
from hogwild.envs.spaces import actions, images, masks
from hogwild.envs.wrappers.normalizers import OBSERVATIONS, REWARDS
from hogwild.interfaces import FeatureExtractor
from hogwild.nets import backends, convolutions
from hogwild.runs.recipe import Recipe, examine_module
from hogwild.runtime.plan import hindsight, probing, targets
from hogwild.runtime.plan.attempts import Attempts
from hogwild.runtime.plan.request import BY_THE_ACTIONS, Request, written_for_another_task

Chosen = Mapping[str, Any]
DEFAULT_STEPS = 1_000_000
MOST_FLAT_NUMBERS = 1024  # In an image that a perceptron learns sooner than convolutions do.
_GPU_WORKERS = 4  # Unless told otherwise, since each opens a CUDA context of its own.
_SCALES = "reward.scale", "reward.clip", "rescale_observations", "network.module"
_EXPLORING_FROM_A_POLICY = 0.2  # The most ε, or noise, to begin with.
# A task is large from so many numbers in an observation and in an action, and from this much of each kind of budget.
_MANY_FEATURES, _MANY_DIMENSIONS = 10, 3
_LARGE_BUDGET = {"steps": 200_000, "episodes": 1000, "seconds": 60}
_EVALUATING = 0.25  # Of the training time.


@dataclass(frozen=True)
class Facts:
    """What the rules know once an environment has been made."""

    request: Request
    probe: probing.Probe
    attempts: Attempts

    @functools.cached_property
    def own_trunk(self) -> FeatureExtractor | None:
        settings = self.probe.make_env.settings
        module = self.request.objects.get("network.module", settings.network.module)
        return examine_module(module, settings, self.probe.observation_space) if module else None

    def recipe(self, settings: Settings) -> Recipe:
        spaces = self.probe.observation_space, self.probe.action_space
        return Recipe(algorithms.find(settings.algo), settings, *spaces, own_trunk=self.own_trunk)

    def learns_a_network(self, settings: Settings) -> bool:
        return bool(self.recipe(settings).blueprint.blocks)

    @property
    def is_continuous(self) -> bool:
        return not actions.action_parts(self.probe.action_space)


def _outside_defaults(request: Request, draft: Draft) -> Chosen:
    """A default that the user's own settings class declares goes before those of presets and other rules."""
    base = next(kind for kind in draft.kind.__mro__ if kind.__module__.startswith("hogwild."))
    if base is draft.kind:
        return {}
    own, usual = (layers.flat(defaults_of(kind)) for kind in (draft.kind, base))

    def is_redeclared(key: str) -> bool:
        return any(
            place == key and not kind.__module__.startswith("hogwild.") for place, kind in owners(draft.kind, key)
        )

    return {key: value for key, value in own.items() if key in usual and (value != usual[key] or is_redeclared(key))}


def _suite(request: Request, settings: Settings) -> str | None:
    """A game that the user's module registers, or whose screen the user sets up, is taken as it is."""
    as_it_is = ":" in settings.env or (not settings.atari.preprocess and suites.sets_the_screen(settings.env_kwargs))
    return None if as_it_is or callable(request.env) else suites.suite(request.env, settings.env_kwargs)


def _keeps_raw_frames(settings: Settings) -> bool:
    return "preprocess" in settings.atari.model_fields_set and not settings.atari.preprocess


def _tuned(request: Request, settings: Settings) -> Values:
    """Return the preset for the algorithm and the environment, less what the settings rule out."""
    algo = algorithms.built_in_base(settings.algo)
    if not (algo and isinstance(request.env, EnvSpec)):
        return {}
    suite, network = _suite(request, settings), settings.network
    # Atari's usual presets have small frames, and rates that suit only their own small network.
    full_size = suite == "atari" and bool(
        network.module or network.convolutions == "nature" or _keeps_raw_frames(settings)
    )
    ruled_out = {
        "network.convolutions": full_size or network.module or settings.rescale_observations,
        "frame_stack": full_size,
        "atari.screen_size": full_size,
        "loss": getattr(settings, "quantiles", None),  # They have a loss of their own.
    }
    preset = presets.tuned(algo, request.env.id, suite, full_size)
    return {key: each for key, each in preset.items() if not ruled_out.get(key)}


def _preset(request: Request, draft: Draft) -> Chosen:
    preset = _tuned(request, draft.settings)
    stale = written_for_another_task(preset, draft, request.env)
    return {key: each for key, each in preset.items() if key not in stale}


def _is_atari(request: Request, settings: Settings) -> bool:
    return _suite(request, settings) == "atari" and not _keeps_raw_frames(settings)


def _atari(request: Request, draft: Draft) -> Chosen:
    settings, spec = draft.settings, request.env
    if callable(spec):
        return {}
    chosen = dict(suites.ATARI_DEFAULTS) if _is_atari(request, settings) else {}
    is_game = chosen or (":" not in settings.env and suites.shows_memory(spec, settings.env_kwargs))
    return chosen | ({"atari.fire_reset": True} if is_game and settings.defaults == "auto" else {})


def _default_budget(request: Request, draft: Draft) -> Chosen:
    return {"steps": Value(DEFAULT_STEPS, DEFAULT)}


def _cores(request: Request, draft: Draft) -> Chosen:
    most = _GPU_WORKERS if draft.settings.device == "cuda" else request.cores
    return {"workers": min(request.cores, most)} if draft.lacks("workers") else {}


def _seed(request: Request, draft: Draft) -> Chosen:
    return {"seed": secrets.randbelow(2**31)} if draft.lacks("seed") else {}


def _implied(request: Request, draft: Draft) -> Chosen:
    return draft.settings.implied(sources.keys_from(draft.values, USER))


def _environment(facts: Facts, draft: Draft) -> Chosen:
    """What the environment itself decides."""
    found, settings, spec = facts.probe, draft.settings, facts.request.env
    chosen: dict[str, Any] = {}
    if masks.are_wanted(settings) and masks.offered(found.action_space, found.first_mask, settings):
        chosen["action_masks"] = True
    if not callable(spec) and (steps := suites.steps_in_a_game(spec, settings)):
        chosen["eval.max_episode_steps"] = steps
    if rows := found.make_env.fixed_rows:
        chosen["envs_per_worker"] = rows
    probing.warn_of_omissions(found)
    return chosen


def _wrappers(facts: Facts, draft: Draft) -> Chosen:
    return probing.in_place_of_wrappers(facts.probe, draft.settings, draft.pinned)


def _network(facts: Facts, draft: Draft) -> Chosen:
    """A large image gets convolutions, unless the settings ask for something that rules them out."""
    settings = draft.settings
    name, is_open = settings.network.convolutions, "network.convolutions" not in draft.values
    if settings.takes_trunks and is_open and not settings.network.module:
        image, _ = images.largest(facts.probe.observation_space, settings) or (None, None)
        name = convolutions.choose(image) if image and image.size // image.stack > MOST_FLAT_NUMBERS else None
    return convolutions.defaults(name) if name else {}


def _evaluation(facts: Facts, draft: Draft) -> Chosen:
    """A number of episodes that the user or a preset gives is played in full."""
    episodes = draft.values.get("eval.episodes")
    return {} if episodes and episodes.source != TARGET.source else {"eval.time_share": _EVALUATING}


def _target(facts: Facts, draft: Draft) -> Chosen:
    if "target_score" in draft.values:
        return {}
    preset = _tuned(facts.request, draft.settings) if draft.settings.defaults == "auto" else {}
    return targets.registered(
        facts.probe, draft.settings, preset["target_score"].value if "target_score" in preset else None
    )


def _hindsight(facts: Facts, draft: Draft) -> Chosen:
    return hindsight.default(facts.probe.goals, draft.settings, facts.probe.env)


def _normalization(facts: Facts, draft: Draft) -> Chosen:
    """A tuned preset has its own scales, but for Atari's pixels. The user's module may count on raw numbers."""
    request, settings = facts.request, draft.settings
    if "normalize_observations" not in keys(draft.kind):
        return {}
    observations = not (settings.network.module or settings.rescale_observations)
    chosen = {}
    if not presets.tunes(_tuned(request, settings)) and facts.learns_a_network(settings):
        scaled_by_hand = not settings.reward.model_fields_set.isdisjoint(("scale", "clip"))
        chosen = {"normalize_observations": observations, "normalize_rewards": not scaled_by_hand}
    if _is_atari(request, settings):  # The Nature network divides them by 255, as published.
        chosen["normalize_observations"] = observations and settings.network.convolutions != "nature"
    return {key: True for key, wanted in chosen.items() if wanted}


def _takes_general_defaults(facts: Facts, draft: Draft) -> bool:
    """With the user's own module, the algorithms keep their plain defaults."""
    is_tuned = presets.tunes(draft.values) or presets.tunes(_tuned(facts.request, draft.settings))
    return not (is_tuned or draft.settings.network.module) and facts.learns_a_network(draft.settings)


def _large_task(facts: Facts, draft: Draft) -> Chosen:
    settings, box = draft.settings, actions.continuous_part(facts.probe.action_space)
    if box is None or settings.network.convolutions or settings.relabels_goals:
        return {}
    if not (box.low.size >= _MANY_DIMENSIONS and _takes_general_defaults(facts, draft)):
        return {}
    features = facts.recipe(settings).task.features
    is_long = all((getattr(settings, unit) or least) >= least for unit, least in _LARGE_BUDGET.items())
    return settings.large_task_defaults(features, is_long) if features >= _MANY_FEATURES else {}


def _general_defaults(facts: Facts, draft: Draft) -> Chosen:
    settings = draft.settings
    if not _takes_general_defaults(facts, draft):
        return {}
    return (
        settings.image_defaults() if settings.network.convolutions else settings.general_defaults(facts.is_continuous)
    )


def _general_schedules(facts: Facts, draft: Draft) -> Chosen:
    settings = facts.attempts.elsewhere.taken_from(draft.settings)
    applies = _takes_general_defaults(facts, draft) and not settings.network.convolutions
    return settings.general_schedules(facts.is_continuous) if applies else {}


def _budget(facts: Facts, draft: Draft) -> Chosen:
    """Fit each schedule into the budget. With plain defaults, only give an end to one that has none."""
    settings, chosen = facts.attempts.elsewhere.taken_from(draft.settings), dict[str, Any]()
    for prefix, section in sections(settings):
        for schedule in section.schedules():
            length = getattr(section, schedule.length)
            if length is not None and (prefix + schedule.length in draft.pinned or settings.defaults == "plain"):
                continue
            longest = max(schedule.least, int(schedule.share * (settings.steps or 0)))
            if settings.steps and schedule.in_steps and (length is None or length > longest):
                chosen[prefix + schedule.length] = longest
            if schedule.share_setting and (settings.seconds or settings.episodes):
                chosen[prefix + schedule.share_setting] = schedule.share
    return chosen


def _many_workers(facts: Facts, draft: Draft) -> Chosen:
    settings, network = draft.settings, draft.settings.network
    # The adaptations were tuned only for perceptrons.
    perceptron = not (network.convolutions or network.module or getattr(network, "lstm", None))
    if not (settings.adapt_to_workers and settings.workers > FEW_WORKERS and perceptron):
        return {}
    fixed = draft.pinned | ({"envs_per_worker"} if facts.probe.make_env.fixed_rows else set())
    chosen = settings.for_many_workers(fixed) if facts.learns_a_network(settings) else {}
    plain = layers.flat(settings.as_plain())
    return {key: value for key, value in chosen.items() if key not in fixed and value != plain[key]}


def _starting_policy(facts: Facts, draft: Draft) -> Chosen:
    """Values that are learned from random play would say little about the states that the policy reaches."""
    exploration = getattr(draft.settings, "exploration", None)
    if not (draft.settings.is_anchored and isinstance(exploration, ExplorationSettings)):
        return {}
    return {"exploration.start": min(exploration.start, max(_EXPLORING_FROM_A_POLICY, min(exploration.end, default=0)))}


def _remedies(facts: Facts, draft: Draft) -> Chosen:
    is_open = draft.values["algo"].source == BY_THE_ACTIONS and not sources.presets_in(draft.values)
    is_tuned = _tuned(facts.request, draft.settings)
    return {"remedies": True} if is_open and not is_tuned and draft.settings.can_switch else {}


def _blueprint(facts: Facts, draft: Draft) -> Chosen:
    return layers.flat(facts.recipe(draft.settings).blueprint.defaults)


def _backend(facts: Facts, draft: Draft) -> Chosen:
    blocks = facts.recipe(draft.settings).blueprint.blocks.values()
    backend = backends.choose(draft.settings, [block.shape for block in blocks])
    return {"backend": backend} if draft.settings.backend == "auto" else {}


OWN_CLASS = Rule("your settings class", _outside_defaults)
IMPLIED = Rule("implied", _implied, follows=[ANY_CHANGE], adjusts=True)
TARGET = Rule("target", _target, follows=[TASK_CHANGE])
GENERAL = Rule("general defaults", _general_defaults, optional=True, skipped_on_conflict=True)
MANY_WORKERS = Rule(sources.MANY_WORKERS, _many_workers, follows=[ANY_CHANGE], adjusts=True, optional=True)
REMEDIES = Rule("no algorithm or preset", _remedies, optional=True)
# These say which environment to make, and how.
BEFORE_PROBING: list[Rule[Request]] = [
    OWN_CLASS,
    Rule("preset", _preset, optional=True),
    Rule("Atari", _atari, follows=[TASK_CHANGE]),
    Rule("default budget", _default_budget),
    Rule("cores", _cores, follows=["workers"], settles=["workers"]),
    Rule("random seed", _seed, follows=["seed"], settles=["seed"]),
    IMPLIED,
]
AFTER_PROBING: list[Rule[Facts]] = [
    Rule("environment", _environment, follows=[TASK_CHANGE]),
    Rule(
        "normalizing wrappers", _wrappers, follows=[TASK_CHANGE, "keep_wrappers", OBSERVATIONS, REWARDS], adjusts=True
    ),
    Rule("images", _network, follows=[TASK_CHANGE]),
    TARGET,
    Rule("evaluation", _evaluation, follows=["eval.episodes"], optional=True),
    Rule("goals", _hindsight, follows=[TASK_CHANGE], optional=True),
    Rule("normalization", _normalization, follows=_SCALES, optional=True),
    Rule("large task", _large_task, optional=True, skipped_on_conflict=True),
    GENERAL,
    Rule(
        "general schedules",
        _general_schedules,
        follows=[*BUDGET_KEYS, "envs_per_worker"],
        optional=True,
        skipped_on_conflict=True,
    ),
    Rule("budget", _budget, follows=[BUDGETED_CHANGE], adjusts=True, settles=["optimizer.schedule_steps"]),
    MANY_WORKERS,
    Rule("starting policy", _starting_policy, follows=["init_from", "anchor"], adjusts=True, optional=True),
    REMEDIES,
    Rule("algorithm and task", _blueprint, follows=[ANY_CHANGE]),
    Rule("back end", _backend, follows=["backend", "device", "network.module"], settles=["backend"]),
]
