"""Training speed beside scikit-learn's BernoulliRBM, on one thread.

Both train 784 visible and 500 hidden binary units by persistent contrastive divergence, in batches
of 20 with one Gibbs cycle, which is all that scikit-learn offers.
"""

from functools import partial

import numpy as np
from sklearn.neural_network import BernoulliRBM
from threadpoolctl import threadpool_limits
from timing import best_time, describe_machine

from adraster.detectors.rbm import RbmTrainer


def main() -> None:
    rng = np.random.default_rng(0)
    prototypes = rng.random((10, 784)) < 0.15
    rows = (prototypes[rng.integers(10, size=6000)] ^ (rng.random((6000, 784)) < 0.02)).astype("f4")
    ours = RbmTrainer(training="persistent", cycles=1, epochs=1)
    peer = BernoulliRBM(
        ours.hidden, learning_rate=ours.rate, batch_size=ours.batch, n_iter=1, random_state=0
    )
    runs = {
        "adraster": partial(ours.fit, rows.T),
        "scikit-learn, float32": partial(peer.fit, rows),
        "scikit-learn, float64": partial(peer.fit, rows.astype(float)),
    }
    print(describe_machine())
    with threadpool_limits(1):
        seconds = {name: best_time(run)[0] for name, run in runs.items()}
    for name, time in seconds.items():
        update = 1000 * time * ours.batch / len(rows)
        print(f"{name:24}{update:6.2f} ms an update{time / seconds['adraster']:6.1f} times")


if __name__ == "__main__":
    main()
