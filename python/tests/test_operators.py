"""`linear` and `matmul` beside PyTorch's own."""

import itertools

import torch
from support import ACTIVATIONS, DEVICE, TOLERANCES, Case, random, their_linear
from torch._inductor.utils import run_and_get_code
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from cute_rs import batch_invariant, linear, matmul, virtual_gpu


def block(linear, x, qkv, out, up, up_bias, down):
    """A pre-norm transformer block with four heads."""
    normed = functional.layer_norm(x, x.shape[-1:])
    q, k, v = (
        (linear(normed, qkv) + linear(x, qkv))
        .unflatten(-1, (3, 4, -1))
        .permute(2, 0, 3, 1, 4)
    )
    mixed = functional.softmax(q @ k.mT / q.shape[-1] ** 0.5, -1) @ v
    x = x + linear(mixed.transpose(1, 2).flatten(2), out)
    normed = functional.layer_norm(x, x.shape[-1:])
    return x + linear(linear(normed, up, up_bias, "gelu"), down)


def block_operands(**how):
    shapes = [(3, 13, 32), (96, 32), (32, 32), (50, 32), (50,), (32, 50)]
    return [random(*shape, **how) for shape in shapes]


class Operators(Case):
    def compare_blocks(self, ours, operands, dtype=None):
        self.compare(ours, lambda *xs: block(their_linear, *xs), operands, dtype)

    def test_a_transformer_block_in_each_type_and_layout(self):
        layouts = "contiguous", "transposed", "sliced", "stepped"
        for dtype, layout in itertools.product(TOLERANCES, layouts):
            with self.subTest(dtype=dtype, layout=layout):
                operands = block_operands(dtype=dtype, layout=layout)
                self.compare_blocks(lambda *xs: block(linear, *xs), operands)

    def test_each_activation(self):
        operands = random(9, 20), random(12, 20), random(12)
        for name in ACTIVATIONS:
            self.compare(
                lambda *xs, name=name: linear(*xs, name).sum(0),
                lambda *xs, name=name: their_linear(*xs, name).sum(0),
                operands,
            )

    def test_matmul_broadcasts_as_pytorch_does(self):
        lefts = (6,), (5, 6), (0, 6), (2, 5, 6), (3, 1, 5, 6)
        for left, right in itertools.product(
            lefts, [(6,), (6, 7), (2, 6, 7), (1, 6, 1)]
        ):
            with self.subTest(left=left, right=right):
                self.compare(matmul, torch.matmul, (random(*left), random(*right)))

    def test_compilation_autocast_and_the_operator_contract(self):
        compiled = torch.compile(lambda *xs: block(linear, *xs), fullgraph=True)
        self.compare_blocks(compiled, block_operands(layout="sliced"))
        mixed = torch.autocast(DEVICE, torch.bfloat16)(lambda *xs: block(linear, *xs))
        self.compare_blocks(mixed, block_operands(), torch.bfloat16)
        operands = (random(*shape).requires_grad_() for shape in [(5, 6), (6, 7), (7,)])
        torch.library.opcheck(torch.ops.cute_rs.gemm.default, (*operands, "gelu"))

    def test_inductor_calls_the_extension_for_any_rows_and_strides(self):
        def both(x, weight, bias):
            turned = x.transpose(0, 2)
            return linear(x, weight, bias, "swiglu"), linear(turned, weight) + 1

        compiled = torch.compile(both, fullgraph=True, dynamic=True)
        for rows in 3, 9:
            operands = random(rows, 4, 5, 16), random(12, 16), random(12)
            found, code = run_and_get_code(compiled, *operands)
            torch.testing.assert_close(found, both(*operands))
            self.assertEqual("".join(code).count("extern_kernels.cute_rs_gemm("), 2)

    def test_autocast_keeps_a_residual_in_its_own_type(self):
        x, residual = (
            torch.full(shape, value, device=DEVICE)
            for shape, value in [((1, 8), 0.25), ((1,), 300.25)]
        )
        with torch.autocast(DEVICE, torch.bfloat16):
            self.assertEqual(linear(x, x, residual=residual).tolist(), [[300.75]])

    def test_a_fused_epilogue_without_gradients(self):
        x, weight, bias = random(2, 9, 20), random(12, 20), random(12)
        for name in ACTIVATIONS:
            expected = their_linear(x, weight, bias, name)
            for residual in torch.randn_like(expected), random(expected.shape[-1]):
                found = linear(x, weight, bias, name, residual=residual)
                torch.testing.assert_close(found, expected + residual)
        self.compare(
            lambda x, w, r: linear(x, w, None, "swiglu", residual=r),
            lambda x, w, r: their_linear(x, w, None, "swiglu") + r,
            (x, weight, random(9, 6)),
        )

    def test_any_rank_strides_and_bias(self):
        weight, orders = random(6, 5), itertools.permutations(range(4))
        biases = itertools.cycle([(), (1,), (6,), (4, 6), (3, 1, 1), (2, 3, 4, 6)])
        for order, shape in zip(orders, biases, strict=False):
            stored = random(*[(2, 3, 4, 5)[dimension] for dimension in order])
            x = stored.permute(*[order.index(dimension) for dimension in range(4)])
            bias = torch.randn(shape, device=DEVICE)
            with self.subTest(order=order, bias=shape):
                self.compare(linear, lambda x, w, b: x @ w.T + b, (x, weight, bias))
        self.compare(linear, functional.linear, (random(3, 5), random(5)))

    def test_keywords_and_out(self):
        x, weight = random(5, 5), random(5, 5)
        expected = x @ weight
        torch.testing.assert_close(matmul(input=x, other=weight), expected)
        torch.testing.assert_close(
            linear(input=x, weight=weight.T, bias=None), expected
        )
        wider = torch.zeros(5, 10, device=DEVICE)
        for out in x.new_empty(0), x.new_empty(5, 5).T, wider[:, ::2], x:
            version = out._version
            self.assertIs(matmul(x, weight, out=out), out)
            self.assertGreater(out._version, version)
            torch.testing.assert_close(out, expected)
        self.assertFalse(wider[:, 1::2].any())
        with self.assertRaisesRegex(ValueError, r"out is \(5, 10\)"):
            matmul(x, weight, out=wider)
        with self.assertRaisesRegex(RuntimeError, "cannot be differentiated"):
            linear(x, weight.requires_grad_(), out=expected)

    def test_meta_tensors_and_the_count_of_operations(self):
        for device in "meta", DEVICE:
            x, weight = (
                torch.ones(shape, device=device, requires_grad=True)
                for shape in [(2, 3, 5), (8, 5)]
            )
            with FlopCounterMode(display=False) as counter:
                y = linear(x, weight, activation="swiglu")
                y.sum().backward()
            self.assertEqual((y.shape, y.device), ((2, 3, 4), x.device))
            self.assertEqual(counter.get_total_flops(), 3 * 2 * 6 * 8 * 5)

    def test_a_negated_view_is_not_taken_for_its_memory(self):
        x, weight = random(3, 5), random(4, 5)
        torch.testing.assert_close(linear(x._neg_view(), weight), -x @ weight.T)

    def test_batch_invariance(self):
        x, weight = (
            random(rows, 2048, dtype=torch.bfloat16).float() for rows in (70, 8)
        )
        self.assertFalse(torch.equal(linear(x, weight)[:1], linear(x[:1], weight)))
        with batch_invariant():
            self.assertTrue(torch.equal(linear(x, weight)[:1], linear(x[:1], weight)))
        invariant = batch_invariant()(linear)
        self.assertTrue(torch.equal(invariant(x, weight)[:1], invariant(x[:1], weight)))
        self.assertFalse(torch.equal(linear(x, weight)[:1], linear(x[:1], weight)))

    def test_a_wrong_type_shape_or_device_raises(self):
        x, weight = random(2, 3), random(4, 3)
        for kind, message, call in [
            (TypeError, "weight is torch.float16", lambda: linear(x, weight.half())),
            (TypeError, "a is torch.int64", lambda: matmul(x.long(), weight.T.long())),
            (TypeError, "b must be a dense tensor", lambda: matmul(x, [1, 2, 3])),
            (ValueError, "weight is on meta", lambda: linear(x, weight.to("meta"))),
            (
                ValueError,
                "pairs columns",
                lambda: linear(x, weight[:3], None, "swiglu"),
            ),
            (
                ValueError,
                r"residual is \(2, 3\)",
                lambda: linear(x, weight, residual=x),
            ),
            (TypeError, "given twice", lambda: matmul(x, weight.T, input=x)),
            (TypeError, "a must be a dense", lambda: matmul(x.to_sparse(), weight.T)),
            (ValueError, "cannot be multiplied", lambda: matmul(x, weight)),
            (ValueError, "batches", lambda: matmul(random(2, 1, 3), random(3, 3, 1))),
            (ValueError, r"must be \(outputs, 3\)", lambda: linear(x, weight.T)),
            (ValueError, r"bias is \(3,\)", lambda: linear(x, weight, x[0])),
            (
                ValueError,
                "activation is 'tanh'",
                lambda: linear(x, weight, None, "tanh"),
            ),
        ]:
            self.assertRaisesRegex(kind, message, call)
        with virtual_gpu(None), self.assertRaisesRegex(ValueError, "input is on cpu"):
            linear(x.cpu(), weight.cpu())
