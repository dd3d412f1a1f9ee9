"""One script, written for PyTorch, trains a network to the same weights on the reference."""

import numpy as np

SCRIPT = """
import torch
import torch.nn.functional as F

numbers = np.random.default_rng(0)
images = torch.tensor(numbers.normal(size=(12, 1, 6, 6)))
tokens, labels = torch.arange(12) % 5, torch.arange(12) % 3
shapes = dict(kernel=(4, 1, 3, 3), scale=(4,), shift=(4,), table=(5, 2), head=(3, 38), bias=(3,))
weights = {
    name: torch.tensor(numbers.normal(size=shape) / 3, requires_grad=True)
    for name, shape in shapes.items()
}
mean, variance = torch.zeros(4, dtype=torch.float64), torch.ones(4, dtype=torch.float64)
velocity = {name: torch.zeros_like(each) for name, each in weights.items()}

def loss(training):
    h = F.conv2d(images, weights["kernel"], padding=1)
    h = F.batch_norm(h, mean, variance, weights["scale"], weights["shift"], training=training)
    h = F.max_pool2d(F.relu(h, inplace=True), 2).flatten(1)
    h = torch.cat([h, F.embedding(tokens, weights["table"], sparse=True).tanh()], dim=1)
    return F.nll_loss(F.log_softmax(F.linear(h, weights["head"], weights["bias"]), dim=1), labels)

weights["head"].register_hook(lambda grad: grad.clamp(-0.1, 0.1))
losses = []
for step in range(25):
    value = loss(training=True)
    value.backward()
    losses.append(value.item())
    with torch.no_grad():
        for name, each in weights.items():
            velocity[name].mul_(0.8).add_(each.grad)
            each -= 0.05 * velocity[name]
            each.grad = None
with torch.inference_mode():
    losses.append(loss(training=False).item())
"""


def trained(script):
    names = {"np": np}
    exec(script, names)
    tensors = [*names["weights"].values(), names["mean"], names["variance"]]
    return names["losses"], np.concatenate([each.detach().numpy().ravel() for each in tensors])


def test_a_network_trains_to_the_same_weights():
    on_reference = SCRIPT.replace("import torch\n", "import refgrad as torch\n")
    losses, weights = trained(on_reference.replace("import torch.", "import refgrad."))
    expected_losses, expected_weights = trained(SCRIPT)
    assert losses[-1] < losses[0] / 5
    np.testing.assert_allclose(losses, expected_losses, rtol=1e-10)
    np.testing.assert_allclose(weights, expected_weights, rtol=1e-9, atol=1e-12)
