import torch
from torch.testing import assert_close

from pipeline.modules.selective_scan.reference import reference_scan


def create_scan_inputs(batch_size, length, channel_count, state_size, max_step=1.0, device="cpu"):
    torch.manual_seed(0)
    x, B, C = (torch.randn(batch_size, length, size) for size in (channel_count, state_size, state_size))
    dt, A = max_step * torch.rand_like(x), -16 * torch.rand(channel_count, state_size)
    return [tensor.to(device).requires_grad_() for tensor in (x, dt, A, B, C, torch.randn(channel_count))]


def assert_matches_reference(scan, inputs):
    outputs = scan(*inputs), reference_scan(*(tensor.double() for tensor in inputs)).float()
    output_gradient = torch.randn_like(outputs[0])
    results = ([y, *torch.autograd.grad(y, inputs, output_gradient)] for y in outputs)
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected, rtol=1e-4, atol=1e-5 * (1 + expected.abs().max().item()))
