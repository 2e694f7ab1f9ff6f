"""The commands that run the peers. RLtools and Rejax get virtual environments of their own on first use."""

from __future__ import annotations

import hashlib
import json
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import common
from benchmarks.peers import process
from benchmarks.peers.rows import REJAX, RLTOOLS, SB3, SBX, VARIANTS, Row, Settings
from hogwild.runtime.plan import machine

PROGRAMS = Path(__file__).with_name("programs")
REQUIREMENTS = {
    "rejax": ["rejax==0.1.3", "gymnax==0.0.9"],
    "rltools": ["rltools==2.2.1", "mkl", "mkl-include", "scipy-openblas32"],
}
# The last is not among RLtools' own flags. Without it GCC leaves half of AVX-512's width unused.
OPTIMIZATION = ["-O3", "-march=native", "-ffast-math", "-mprefer-vector-width=512"]
_ACTIVATIONS = {"relu": "RELU", "tanh": "FAST_TANH"}  # RLtools has a rough and quick tanh beside the exact one.
_LEAST_WARM_UP = 100  # Steps. RLtools needs a batch before it can learn.


def environment(peer: str) -> Path:
    folder = common.CACHE / peer
    marker = folder / "installed.json"
    wanted = json.dumps(REQUIREMENTS[peer])
    if not marker.exists() or marker.read_text() != wanted:
        print(f"Installing {peer} in {folder}.", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/python", "-I", "-m", "pip", "install", "-q", *REQUIREMENTS[peer]], check=True)
        marker.write_text(wanted)
    return folder


def packages(peer: str) -> Path:
    return next(environment(peer).glob("lib/python*/site-packages"))


def _blas_flags(blas: str) -> list[str]:
    flags = [f"-DRL_TOOLS_BACKEND_ENABLE_{blas.upper()}", "-DRL_TOOLS_DISABLE_UNALIGNED_MEMORY_ALLOCATIONS"]
    if blas == "MKL":
        folder = environment("rltools") / "lib"
        libraries = [next(folder.glob(f"libmkl_{name}.so*")) for name in ("intel_lp64", "sequential", "core")]
        flags += [f"-I{folder.parent / 'include'}", "-Wl,--no-as-needed"]
    else:
        folder = packages("rltools") / "scipy_openblas32/lib"
        libraries = [folder / "libscipy_openblas.so"]
        flags += ["-Dcblas_sgemm=scipy_cblas_sgemm"]  # This build of OpenBLAS has a prefix on its names.
    return [*flags, *map(str, libraries), f"-Wl,-rpath,{folder}"]


def _macros(settings: Settings) -> list[str]:
    algo, network, lr = settings["algo"], settings["network"], settings["optimizer"]["lr"]
    values = {
        algo.upper(): 1,
        "ACTIVATION": _ACTIVATIONS[network["activation"]],
        "BATCH_SIZE": settings["batch_size"],
        "ENVS": settings["envs_per_worker"],
        "GAMMA": settings["gamma"],
        "LR": lr,
        "REWARD_SCALE": settings["reward"]["scale"],
        "WIDTH": network["hidden"][0],
    }
    if algo == "ppo":
        values |= {"ROLLOUT_STEPS": settings["rollout_steps"], "EPOCHS": settings["epochs"], "INITIAL_STD": 0.5}
        values |= {"LAMBDA": settings["gae_lambda"], "ENTROPY": settings["entropy_bonus"]}
        values |= {"NORMALIZE": str(settings["normalize_observations"]).lower()}
    else:
        values |= {"CAPACITY": settings["replay"]["capacity"], "TAU": settings["target"]["tau"]}
        values |= {
            "WARM_UP": max(_LEAST_WARM_UP, settings["learning_starts"]),
            "CRITIC_LR": settings["critic_lr"] or lr,
        }
    if algo == "sac":
        values["TEMPERATURE"] = settings["temperature"]["initial"]
    if algo == "td3":
        values["NOISE"] = settings["exploration"]["end"][0]
    return [f"-DWORK_{name}={value}" for name, value in (values | settings.get("own_options", {})).items()]


def _rltools(settings: Settings, blas: str) -> list[str]:
    source = PROGRAMS / "rltools_pendulum.cpp"
    headers = packages("rltools") / "rltools/external/rl_tools/include"
    flags = ["-std=c++17", *OPTIMIZATION, f"-I{headers}", *_macros(settings), *_blas_flags(blas)]
    if not shutil.which("g++"):
        sys.exit("RLtools is built with g++, which is not installed.")
    # A build for another kind of CPU would be slow here, or would not run.
    target = subprocess.check_output(["g++", "-march=native", "-Q", "--help=target"])
    digest = hashlib.sha256(source.read_bytes() + target + json.dumps(flags).encode()).hexdigest()[:16]
    program = environment("rltools") / f"{settings['algo']}-{digest}"
    if not program.exists():
        partial = program.with_suffix(".partial")
        subprocess.run(["g++", source, *flags, "-o", partial], check=True)
        partial.rename(program)
    return [str(program)]


def command(peer: str, variant: str, settings: Settings) -> list[str]:
    """Return the command that runs a peer, all but its seed."""
    if peer == RLTOOLS:
        return _rltools(settings, variant)
    if peer == REJAX:
        return [str(environment("rejax") / "bin/python"), str(PROGRAMS / "rejax_trainer.py"), json.dumps(settings)]
    given = settings | {"library": {SB3: "stable_baselines3", SBX: "sbx"}[peer], "peer_simulator": variant}
    return [sys.executable, str(PROGRAMS / "baselines_trainer.py"), json.dumps(given)]


def _build(peer: str, variant: str, settings: Settings) -> None:
    if peer == RLTOOLS:
        command(peer, variant, settings)
    elif peer != SB3:  # JAX compiles as it trains, and keeps the result.
        at_once = {"learning_starts": 0} if peer == SBX else {}
        made = command(peer, variant, settings | at_once)
        marker = common.CACHE / "jax" / hashlib.sha256(repr((made, machine.hardware()["cpu"])).encode()).hexdigest()
        if not marker.exists():
            with process.started(made) as running:
                running.train(256)
            marker.touch()


def build_all(wanted: Iterable[tuple[str, str, Settings]]) -> None:
    """Compile each peer, variant and settings, so that every contender starts from a warm cache."""
    for name in REQUIREMENTS:
        environment(name)
    with ThreadPoolExecutor(machine.usable_cores()) as pool:
        list(pool.map(lambda each: _build(*each), wanted))


def main(rows: Sequence[Row]) -> None:
    entered = [(row, peer) for row in rows for peer in row.peers]
    build_all((peer, VARIANTS[peer][0], each) for row, peer in entered for each in row.entries(peer).values())
    build_all((RLTOOLS, blas, row.work) for row, peer in entered if peer == RLTOOLS for blas in VARIANTS[peer])
