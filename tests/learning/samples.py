from pathlib import Path

import numpy as np

import mdpsolve

ROOT = Path(__file__).parents[2]


def example(name, **options):
    return mdpsolve.load(ROOT / "specs" / f"{name}.yaml", **options)


def case(name, **options):
    return mdpsolve.load(ROOT / "tests" / "cases" / f"{name}.yaml", **options)


def spec(folder, text, **options):
    path = folder / "model.yaml"
    path.write_text(text)
    return mdpsolve.load(path, **options)


def random_arrays(seed, states=5, actions=3):
    generator = np.random.default_rng(seed)
    chances = generator.dirichlet(np.full(states, 0.7), (actions, states))
    return chances, generator.normal(size=(actions, states, states))
