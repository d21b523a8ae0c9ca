"""torch tensors on the simulated card."""

import copy
import importlib
import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from twins import f32, gm, kernel, load, store, ub

import npusim
from npusim import asc, kernels


@pytest.fixture(autouse=True, scope="module")
def card():
    importlib.import_module("npusim.sandbox.card")


@kernel
def double(z, x, count):
    tile = ub(0, 64)
    load(tile, gm(x), 64)
    asc.muls(tile, tile, 2.0, 64)
    store(gm(z), tile, count)


@kernel
def accumulate(z, x):
    tile = ub(0, 64)
    load(tile, gm(x), 64)
    asc.set_atomic_add(f32)
    store(gm(z), tile, 64)
    asc.set_atomic_none()


def ramp():
    return torch.arange(64.0).npu()


EMPTIES = {
    "empty": lambda: torch.empty(64, device="npu"),
    "empty_like": lambda: torch.empty_like(ramp()),
    "new_empty": lambda: ramp().new_empty(64),
    "empty_strided": lambda: torch.empty_strided([64], [1], device="npu"),
    "resize_": lambda: torch.ones(8).npu().resize_(64),
    "a slice": lambda: torch.empty(256, device="npu")[64:128],
    "converted": lambda: torch.empty(64, device="npu").half().float(),
    "from the host": lambda: torch.empty(64).npu(),
}


@pytest.mark.parametrize("make", EMPTIES.values(), ids=EMPTIES)
def test_an_empty_tensor_is_undefined_until_it_is_written(make):
    with pytest.raises(npusim.KernelError, match="undefined bytes reach z"):
        accumulate[1](make(), ramp())
    accumulate[1](make().zero_(), ramp())
    z = make()
    double[1](z, ramp(), 48)
    assert z[:48].tolist() == list(range(0, 96, 2))
    with pytest.raises(npusim.KernelError, match=r"(?s)16 of 64 elements, \[48:64\].*z\.cpu\(\).*`double`"):
        z.cpu()


def test_an_empty_tensor_of_the_hosts_is_undefined_as_an_argument():
    with pytest.raises(npusim.KernelError, match="undefined bytes reach z"):
        accumulate[1](torch.empty(64), ramp())
    accumulate[1](torch.empty(64).fill_(0), ramp())


USES = {
    "sum": (lambda z: z.view(4, 16).sum(1)[:3].cpu(), lambda z: z.sum().item()),
    "cat": (lambda z: torch.cat([z, z])[64:112].cpu(), lambda z: torch.cat([z, z])[63].item()),
    "where": (lambda z: torch.where(ramp() < 48, z, 0).cpu(), lambda z: torch.where(ramp() < 49, z, 0).cpu()),
    "product": (lambda z: (z.view(8, 8) @ ramp().view(8, 8))[:6].cpu(), lambda z: (z * 0).cpu()),
    "in place": (lambda z: z.index_fill_(0, ramp()[48:].long(), 1).cpu(), lambda z: z.add_(1).cpu()),
    "random": (lambda z: z.normal_().cpu(), lambda z: torch.nn.functional.dropout(z).cpu()),
    "comparison": (lambda z: bool((z != 5)[:48].all()), lambda z: bool((z != 5).all())),
    "equal": (lambda z: torch.equal(z[:48], ramp()[:48]), lambda z: torch.equal(z, ramp())),
    "index": (lambda z: ramp()[z[:8].long()].cpu(), lambda z: ramp()[z[56:].long()]),
    "size": (lambda z: z[:48].nonzero(), lambda z: z.nonzero()),
}


@pytest.mark.parametrize(("sound", "faulty"), USES.values(), ids=USES)
def test_undefined_bytes_are_followed_through_operators(sound, faulty):
    def partly_written():
        z = torch.empty(64, device="npu")
        double[1](z, ramp(), 48)
        return z

    sound(partly_written())
    with pytest.raises(npusim.KernelError, match="undefined bytes"):
        faulty(partly_written())


def test_a_tensor_keeps_its_state_from_one_device_to_another():
    z = torch.empty(64, device="npu")
    with npusim.Device("910B4"):
        double[1](z, ramp(), 64)
    assert torch.equal(z.cpu(), 2 * torch.arange(64.0))


def test_a_kernel_sees_the_storage_of_a_view_and_may_work_in_place():
    x = ramp()
    run = double[1](x, x.view(8, 8).t(), 64)
    assert [(finding.kind, finding.severity) for finding in run.findings if finding.kind != "portability"] == [
        ("argument", "note")
    ]
    run.assert_close(x, 2 * torch.arange(64.0))
    with pytest.raises(npusim.KernelError, match="global-overrun"):
        double[1](x, torch.ones(1).npu().expand(64), 64)


def test_moves_copy_and_devices_do_not_mix():
    z = torch.zeros(64, device="npu")
    copies = [z.cpu(), z.to("cpu"), z.to("cpu", non_blocking=True), z[:].cpu()]
    double[1](z, ramp(), 64)
    assert not any(tensor.any() or tensor.is_npu for tensor in copies)
    assert (z + torch.tensor(1)).device.type == "npu" and z.npu() is z
    with pytest.raises(RuntimeError, match="same device"):
        z + copies[0]
    with pytest.raises(TypeError, match="npu"):
        z.numpy()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.ones, 2, device="npu").result().is_npu


def test_a_model_trains_as_on_the_host():
    def trained(model, device):
        tokens, optimizer = torch.arange(10).view(2, 5).to(device), torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(2):
            torch.nn.functional.cross_entropy(model(tokens).view(-1, 10), tokens.view(-1)).backward()
            optimizer.step()
        torch.save(model.state_dict(), file := io.BytesIO())
        return torch.load(io.BytesIO(file.getvalue()))

    torch.manual_seed(0)
    block = torch.nn.TransformerEncoderLayer(16, 2, 32, 0.0, batch_first=True)
    model = torch.nn.Sequential(torch.nn.Embedding(10, 16), block, torch.nn.Conv1d(5, 5, 1), torch.nn.Linear(16, 10))
    model[3].weight = model[0].weight
    on_card = trained(copy.deepcopy(copy.deepcopy(model).npu()), "npu")
    assert all(tensor.is_npu for tensor in on_card.values())
    torch.testing.assert_close(on_card, trained(model, "cpu"), check_device=False, atol=1e-4, rtol=1e-4)


def test_autocast_chooses_types_on_the_card_alone():
    x = torch.ones(8, 8)
    with torch.autocast("npu", dtype=torch.bfloat16):
        product = x.npu() @ x.npu()
        types = [product.dtype, product.softmax(0).dtype, product.relu().dtype, (x @ x).dtype]
    assert types == [torch.bfloat16, torch.float32, torch.bfloat16, torch.float32]


def test_ready_made_kernels_stay_on_the_card_and_drop_no_gradient():
    x = ramp().view(8, 8).requires_grad_()
    result = kernels.softmax(x.t())
    torch.testing.assert_close(result, x.t().softmax(-1))
    with pytest.raises(NotImplementedError, match="softmax has no gradient"):
        (result + x).sum().backward()


def test_a_kernel_in_a_backward_pass_runs_on_the_callers_device():
    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return 2 * x

        @staticmethod
        def backward(context, gradient):
            double[1](result := torch.empty(64, device="npu"), gradient.contiguous(), 64)
            return result

    x = torch.ones(64, requires_grad=True)
    with npusim.Device() as device:
        Twice.apply(x.npu()).sum().backward()
    assert len(device.runs) == 1 and x.grad.tolist() == [2] * 64


def test_transfer_to_npu(tmp_path):
    (script := tmp_path / "script.py").write_text("""
import torch
from torch_npu.contrib import transfer_to_npu

layer = torch.nn.Linear(2, 2).cuda()
with torch.autocast("cuda"):
    y = layer(torch.ones(2, device=torch.device("cuda:0")) + torch.ones(2).to("cuda"))
torch.cuda.synchronize()
print(torch.cuda.is_available(), y.device, y.dtype)
""")
    done = subprocess.run([sys.executable, "-m", "npusim", "run", script], capture_output=True, text=True)
    assert "True npu:0 torch.float16" in done.stdout, done.stderr


@pytest.mark.parametrize("dtype", [torch.int32, torch.float16])
def test_operators_that_take_a_number_only_as_a_tensor(dtype):
    x = torch.arange(1, 6).to(dtype)
    for formula in (lambda x: x % 2, lambda x: x % 2.5, lambda x: x.copysign(-1), lambda x: torch.xlogy(2, x)):
        torch.testing.assert_close(formula(x.npu()).cpu(), formula(x), rtol=0, atol=0)
