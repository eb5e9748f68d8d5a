"""Holds the tests' float64 definitions, and wgnn.grad, to what PyTorch computes. Prints the name of each check.

test_wheel.py runs this in the one environment that has PyTorch.
"""

import numpy as np
import torch
from functional_cases import CASES, close, random
from torch.nn import functional as F

from wgnn import grad


def flat(nested):
    return [leaf for item in nested for leaf in flat(item)] if isinstance(nested, list | tuple) else [nested]


def compare(ours, theirs, *arrays):
    """ours takes a gradient for each output of theirs, and has to give what autograd does in float64."""
    leaves = [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in arrays]
    outputs = flat(theirs(*leaves))
    given = [random(*output.shape) for output in outputs]
    wanted = torch.autograd.grad(outputs, leaves, [torch.tensor(array).double() for array in given])
    for got, want in zip(flat(ours(*given)), wanted, strict=True):
        close(got, want.numpy())


def definitions():
    for name, arguments, want in CASES:
        given = [torch.tensor(np.array(a, np.float32)) if hasattr(a, "dtype") else a for a in arguments]
        named = {"approximate": given.pop()} if name == "gelu" and len(given) == 2 else {}
        close(getattr(F, name)(*given, **named).numpy(), want)


def convolution():
    for axes, geometry in ((1, (2, 1, 3, 2)), (2, ((2, 1), (0, 2), (1, 2), 2)), (3, (1, 1, 1, 2))):
        x, w = random(2, 4, *(9, 6, 4)[:axes]), random(6, 2, *(3, 2, 2)[:axes])
        dy = random(*getattr(F, f"conv{axes}d")(torch.tensor(x), torch.tensor(w), None, *geometry).shape)
        for name, arguments in (("input", (x.shape, w, dy)), ("weight", (x, w.shape, dy))):
            theirs = [torch.tensor(a).double() if hasattr(a, "dtype") else a for a in arguments]
            want = getattr(torch.nn.grad, f"conv{axes}d_{name}")(*theirs, *geometry)
            close(getattr(grad, f"conv{axes}d_{name}")(*arguments, *geometry), want.numpy())


def transposed_convolution():
    x, w, geometry = random(2, 4, 5, 4), random(4, 3, 3, 2), (2, (1, 0), (0, 1), 2, (1, 2))

    def ours(dy):
        dx = grad.conv_transpose2d_input(x.shape, w, dy, *geometry)
        return dx, grad.conv_transpose2d_weight(x, w.shape, dy, *geometry), grad.conv_bias(dy)

    compare(ours, lambda *leaves: F.conv_transpose2d(*leaves, *geometry), x, w, random(6))


def pooling():
    x, most, mean = np.round(2 * random(2, 3, 8, 7)), (3, 2, 1, 1, True), (3, 2, 1, True, False)  # With ties.
    compare(lambda dy: grad.max_pool2d_input(x, dy, *most), lambda x: F.max_pool2d(x, *most), x)
    compare(lambda dy: grad.avg_pool2d_input(x.shape, dy, *mean), lambda x: F.avg_pool2d(x, *mean), x)


def activations():
    x = np.append(4 * random(11), np.float32(0))
    for name in ("relu", "leaky_relu", "gelu", "silu", "sigmoid", "tanh"):
        compare(lambda dy, name=name: grad.activation_input(x, dy, name), getattr(F, name), x)
    compare(lambda dy: grad.softmax_input(torch.tensor(x).softmax(0).numpy(), dy, 0), lambda x: x.softmax(0), x)
    y = torch.tensor(x).log_softmax(0).numpy()
    compare(lambda dy: grad.log_softmax_input(y, dy, -1), lambda x: x.log_softmax(-1), x)


def layers():
    x, w, scale, shift, mean, variance = random(3, 4, 4), random(5, 4), random(4), random(4), random(4), random(4) + 2
    compare(lambda dy: grad.linear(x, w, dy), F.linear, x, w, random(5))
    compare(
        lambda dy: grad.layer_norm(x, dy, 4, scale, 0.5), lambda x, *p: F.layer_norm(x, [4], *p, 0.5), x, scale, shift
    )
    for training in (False, True):

        def ours(dy, training=training):
            return grad.batch_norm(x, dy, mean, variance, scale, shift, training, 0.5, activation="silu")

        def theirs(x, *affine, training=training):
            return F.silu(F.batch_norm(x, *torch.tensor(np.float64([mean, variance])), *affine, training, 0.1, 0.5))

        compare(ours, theirs, x, scale, shift)


def cross_entropy():
    x, target = 3 * random(2, 5, 3), np.array([[4, -100, 0], [1, 1, 3]])
    for options in ({}, {"reduction": "sum", "label_smoothing": 0.25}):
        leaf = torch.tensor(x).double().requires_grad_()
        want = F.cross_entropy(leaf, torch.tensor(target), **options)
        loss, dx = grad.cross_entropy(x, target, **options)
        close(loss, want.item())
        close(dx, torch.autograd.grad(want, leaf)[0].numpy())


def recurrent_layer(name, lengths):
    module = getattr(torch.nn, name.upper())(5, 8, bidirectional=True, batch_first=True).double()
    weights = [[random(*p.shape) / 2 for p in direction] for direction in module.all_weights]
    x, states = random(3, 6, 5), [random(2, 3, 8) for _ in range(1 + (name == "lstm"))]
    options = {"bidirectional": True, "batch_first": True, "lengths": np.int32(lengths)}

    def hx(leaves):
        return tuple(leaves[:2]) if name == "lstm" else leaves[0]

    def theirs(x, *leaves):
        parameters = dict(zip(module.state_dict(), leaves[len(states) :], strict=True))
        packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        y, final = torch.func.functional_call(module, parameters, (packed, hx(leaves)))
        return torch.nn.utils.rnn.pad_packed_sequence(y, batch_first=True)[0], final

    compare(
        lambda *given: getattr(grad, name)(x, hx(states), weights, *given, **options),
        theirs,
        x,
        *states,
        *flat(weights),
    )


def recurrent_layers():
    for name in ("lstm", "gru", "rnn"):
        recurrent_layer(name, [4, 6, 1])


def optimisers():
    sgd, adamw = {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.1, "nesterov": True}, {"lr": 0.1}
    first, second, (velocity, mean, square) = random(7), random(7), np.zeros((3, 7), np.float32)
    leaves = [torch.tensor(values).double().requires_grad_() for values in (first, second)]
    theirs = torch.optim.SGD(leaves[:1], **sgd), torch.optim.AdamW(leaves[1:], **adamw)
    for step in (1, 2, 3):
        gradient = random(7)
        grad.sgd_step(first, gradient, velocity, **sgd)
        grad.adamw_step(second, gradient, mean, square, step, **adamw)
        for values, leaf, optimiser in zip((first, second), leaves, theirs, strict=True):
            leaf.grad = torch.tensor(gradient).double()
            optimiser.step()
            close(values, leaf.detach().numpy())


if __name__ == "__main__":
    checks = [definitions, convolution, transposed_convolution, pooling, activations, layers, cross_entropy]
    for check in [*checks, recurrent_layers, optimisers]:
        check()
        print(check.__name__)
