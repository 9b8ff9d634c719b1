"""Quantised layers, the mixture of experts and the fused loss."""

import copy
import io
from functools import partial

import torch
from support import ACTIVATIONS, DEVICE, Case, random
from torch import nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from cute_rs import (
    QuantizedExperts,
    QuantizedLinear,
    linear_cross_entropy,
    mixture_of_experts,
    quantize_fp8,
)

BF16 = torch.bfloat16


def distance(found, expected):
    return ((found.double() - expected.double()).norm() / expected.norm()).item()


class Quantized(Case):
    def test_each_format_is_as_near_as_its_bits_allow(self):
        linear = nn.Linear(200, 72, device=DEVICE, dtype=torch.float16)
        x = random(2, 3, 200, dtype=torch.float16)
        for options, error in [
            ({"bits": 4, "group_size": 128}, 0.08),
            ({"bits": 4, "group_size": 32, "zero_points": True}, 0.07),
            ({"bits": 8, "group_size": None}, 0.005),
            ({"format": "fp8", "group_size": 64}, 0.03),
            ({"format": "mxfp4"}, 0.14),
            ({"format": "nvfp4"}, 0.11),
        ]:
            layer = QuantizedLinear.from_linear(linear, **options)
            weight = layer.dequantize()
            self.assertTrue(
                error / 2 < distance(weight, linear.weight) < error, options
            )
            expected = functional.linear(x.float(), weight.float(), linear.bias.float())
            with torch.no_grad():
                self.assertLess(distance(layer(x), expected), 1e-3)

    def test_epilogues_gradients_and_compiling(self):
        layer = QuantizedLinear.from_linear(nn.Linear(64, 48, device=DEVICE), 4, 32)
        weight, bias = layer.dequantize().double(), layer.bias.detach().double()
        x, residual = random(5, 64, dtype=BF16), random(5, 24, dtype=BF16)

        def theirs(x, residual):
            return ACTIVATIONS["swiglu"](functional.linear(x, weight, bias)) + residual

        def ours(x, residual):
            return layer(x, "swiglu", residual)

        self.compare(ours, theirs, [x, residual])
        compiled = torch.compile(ours, backend="aot_eager", fullgraph=True)
        self.compare(compiled, theirs, [x, residual])
        with torch.no_grad():
            self.assertLess(
                distance(ours(x, residual), theirs(x.double(), residual)), 5e-3
            )
        layer(x.float()).sum().backward()
        self.assertEqual(layer.bias.grad.unique().tolist(), [5])

    def test_it_is_saved_and_copied(self):
        linear, x = nn.Linear(128, 8, device=DEVICE), random(1, 128, dtype=BF16)
        layer, other = (
            QuantizedLinear.from_linear(nn.Linear(128, 8, device=DEVICE)),
            QuantizedLinear.from_linear(linear),
        )
        file = io.BytesIO()
        torch.save(layer.state_dict(), file)
        other.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
        self.assertTrue(torch.equal(other(x), layer(x)))
        self.assertTrue(torch.equal(copy.deepcopy(layer).float()(x), layer(x)))

    def test_weights_of_another_size_are_refused_and_change_nothing(self):
        def layer(inputs, outputs, bits):
            linear = nn.Linear(inputs, outputs, False, DEVICE)
            return QuantizedLinear.from_linear(linear, bits)

        own, x = layer(256, 128, 4), random(1, 256, dtype=BF16)
        before = own(x)
        for other in layer(256, 128, 8), layer(128, 256, 4):
            with self.assertRaisesRegex(RuntimeError, "size mismatch.*" + other.layout):
                own.load_state_dict(other.state_dict())
            self.assertTrue(torch.equal(own(x), before))

    def test_autocast_sets_the_type_and_nothing_overflows(self):
        linear = nn.Linear(128, 8, False, DEVICE)
        wide, narrow = (
            QuantizedLinear.from_linear(linear, dtype=own) for own in (BF16, torch.half)
        )
        x = torch.full((1, 128), 1e5, device=DEVICE)
        with torch.autocast(DEVICE, BF16):
            self.assertTrue(wide(x).isfinite().all() and wide(x).dtype == BF16)
            for own in x, x.half():
                self.assertRaisesRegex(TypeError, "autocast is to", narrow, own)
        with torch.autocast(DEVICE, torch.half):
            for layer in wide, narrow:
                self.assertEqual(layer(random(1, 128, dtype=BF16)).dtype, torch.half)

    def test_mistakes_name_their_numbers(self):
        linear = nn.Linear(96, 8, device=DEVICE, dtype=torch.float16)
        quantize = partial(QuantizedLinear.from_linear, linear)
        self.assertRaisesRegex(ValueError, "group size is 48", quantize, 4, 48)
        self.assertRaisesRegex(ValueError, "bits is 3", quantize, 3)
        self.assertRaisesRegex(
            ValueError, "or bf16, not f32", quantize, dtype=torch.float32
        )
        self.assertRaisesRegex(
            ValueError, "has 96 inputs", quantize(), random(2, 95).half()
        )
        self.assertRaisesRegex(
            TypeError, "packed for torch.float16", quantize(), random(96)
        )


class Experts(Case):
    def test_each_kind_of_expert(self):
        x, weights = 8 * random(2, 9, 128, dtype=BF16), random(2, 9, 2)
        both = [random(3, 256, 128, dtype=BF16), random(3, 128, 128, dtype=BF16)]
        choices = torch.randint(0, 3, (2, 9, 2), device=DEVICE)
        choices[0, 0] = torch.tensor([-1, 2**32])
        expected = torch.zeros_like(x, dtype=torch.float64)
        for expert, (gate_up, down) in enumerate(zip(*both)):
            results = (
                ACTIVATIONS["swiglu"](x.double() @ gate_up.double().T) @ down.double().T
            )
            expected += (weights * (choices == expert)).sum(-1, keepdim=True) * results

        def block_scaled(weights):
            parts = zip(*(quantize_fp8(matrix, "128x128") for matrix in weights))
            return tuple(torch.stack(part) for part in parts)

        compiled = torch.compile(
            mixture_of_experts, backend="aot_eager", fullgraph=True
        )
        for run, prepare, error in [
            (compiled, lambda weights: weights, 5e-3),
            (mixture_of_experts, partial(QuantizedExperts.from_weights, bits=8), 2e-2),
            (mixture_of_experts, block_scaled, 8e-2),
        ]:
            found = run(x, *map(prepare, both), choices, weights)
            self.assertLess(distance(found, expected), error)
        with self.assertRaisesRegex(
            ValueError, r"gate_up is \[3, 128, 128\], but must be \[3, 256"
        ):
            mixture_of_experts(x, both[1], both[1], choices, weights)

    def test_parameters_compile_and_are_counted(self):
        x, weights = random(4, 16, dtype=BF16), random(4, 2)
        both = [nn.Parameter(random(3, rows, 16, dtype=BF16)) for rows in (32, 16)]
        operands = x, *both, torch.randint(0, 3, (4, 2), device=DEVICE), weights
        with FlopCounterMode(display=False) as counter:
            expected = mixture_of_experts(*operands)
        self.assertEqual(counter.get_total_flops(), 2 * 4 * 2 * (32 + 16) * 16)
        found = torch.compile(mixture_of_experts, fullgraph=True)(*operands)
        self.assertTrue(torch.equal(found, expected))
        for result in found, expected:
            with self.assertRaisesRegex(NotImplementedError, "experts has no deriv"):
                result.sum().backward()


class Loss(Case):
    def test_every_reduction_and_type(self):
        target = torch.randint(0, 77, (2, 70), device=DEVICE)
        target[0, ::3] = -100

        def theirs(x, weight, reduction):
            logits = functional.linear(x, weight).mT
            return functional.cross_entropy(logits, target, reduction=reduction)

        def ours(x, weight, reduction):
            return linear_cross_entropy(x, weight, target, reduction=reduction)

        compiled = torch.compile(ours, backend="aot_eager", fullgraph=True)
        for run, reduction, dtype in [
            (ours, "mean", BF16),
            (ours, "sum", torch.float32),
            (ours, "none", BF16),
            (ours, "mean", torch.float16),
            (compiled, "mean", BF16),
        ]:
            operands = [8 * random(2, 70, 24, dtype=dtype), random(77, 24, dtype=dtype)]
            both = (partial(own, reduction=reduction) for own in (run, theirs))
            self.compare(*both, operands)

    def test_each_backward_pass_of_one_graph_has_its_own_factor(self):
        x, weight = random(9, 8).requires_grad_(), random(5, 8).requires_grad_()
        target = torch.arange(9, device=DEVICE) % 5
        ours = linear_cross_entropy(x, weight, target)
        theirs = functional.cross_entropy(functional.linear(x, weight), target)
        for factor in 1 / 3, 1, -2:
            found, expected = (
                torch.autograd.grad(loss * factor, (x, weight), retain_graph=True)
                for loss in (ours, theirs)
            )
            torch.testing.assert_close(found, expected)
            found[0].zero_()

    def test_second_derivatives_raise(self):
        x, weight = random(2, 8).requires_grad_(), random(5, 8)
        target = torch.tensor([1, 2], device=DEVICE)
        for reduction in "mean", "none":
            loss = linear_cross_entropy(x, weight, target, reduction=reduction).sum()
            with self.assertRaisesRegex(NotImplementedError, "no second derivative"):
                torch.autograd.grad(loss, x, create_graph=True)

    def test_targets_that_are_ignored_or_no_class(self):
        x, weight = random(2, 8).requires_grad_(), random(5, 8)

        def loss(*target, **options):
            return linear_cross_entropy(
                x, weight, torch.tensor(target, device=DEVICE), **options
            )

        self.assertTrue(all(loss(0, bad).isnan() for bad in (5, -1, 2**32)))
        self.assertEqual(loss(3, 1, ignore_index=3), loss(-100, 1))
        empty = loss(-100, -100)
        empty.backward()
        self.assertTrue(empty.isnan() and not x.grad.any())
