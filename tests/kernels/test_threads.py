"""Several threads on one device."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np


def test_threads_share_a_device_and_packed_weights(gpu):
    b = gpu.tensor(gpu.rng.integers(-4, 5, (8, 12))).packed()

    def work(seed):
        a = gpu.tensor(np.random.default_rng(seed).integers(-4, 5, (5, 8)))
        gpu.run("gemm", a=a, b=b).expect(a.values @ b.values)

    with ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(work, range(200)))) == 200
