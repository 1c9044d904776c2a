"""A runner's and a learner's torch modules: their weights, their gradients and their figures."""

import math
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

ONLY_MODULE = "default_policy"  # as RLlib names it


def modules_of(worker: object) -> dict[str, Any]:
    """By their ids. None on the old API stack."""
    module, torch = getattr(worker, "module", None), sys.modules.get("torch")
    is_multi = any(base.__name__ == "MultiRLModule" for base in type(module).__mro__)
    modules = dict(module.items()) if module is not None and is_multi else {ONLY_MODULE: module}
    return {id_: one for id_, one in modules.items() if torch and isinstance(one, torch.nn.Module)}


def checksum(tensors: Iterable[Any]) -> Any:
    """A tensor that differs after any change of them, and is not finite if one of them is not."""
    torch = sys.modules["torch"]
    return sum(one.detach().sum(dtype=torch.float64) for one in tensors)


def _groups(learner: Any, module: str) -> list[dict[str, Any]]:
    optimisers = learner.get_optimizers_for_module(module)
    return [group for _, optimiser in optimisers for group in optimiser.param_groups]


def trained_weights(learner: Any, module: str) -> list[Any]:
    return [weight for group in _groups(learner, module) for weight in group["params"]]


def acting_weights(module: Any) -> list[Any]:
    """Those that env runners get: not those of a critic or a target network."""
    module = module.unwrapped()
    others: list[str] = getattr(module, "get_non_inference_attributes", list)()
    prefixes = tuple(f"{name}." for name in others)
    return [one for name, one in module.named_parameters() if not f"{name}.".startswith(prefixes)]


def learning_rate(learner: Any, module: str) -> float:
    return max((float(group["lr"]) for group in _groups(learner, module)), default=math.nan)


def continuous_actions(module: Any) -> float:
    space = getattr(module.unwrapped(), "action_space", None)
    if space is not None and type(space).__name__ == "Box":
        return math.prod(space.shape)
    return 0 if type(space).__name__ in ("Discrete", "MultiDiscrete") else math.nan


def scales_gradients(learner: Any) -> bool:
    """Mixed precision lets them overflow now and then, and skips those updates."""
    return bool(getattr(learner.config, "_torch_grad_scaler_class", None))


def gradients_of(
    learner: Any, weights: Iterable[Any], gradients: Mapping[object, Any]
) -> list[tuple[Any, Any]]:
    """Each weight that has one, with its gradient."""
    pairs = ((weight, gradients.get(learner.get_param_ref(weight))) for weight in weights)
    return [(weight, gradient) for weight, gradient in pairs if gradient is not None]


def norm(gradients: Iterable[Any]) -> Any:
    torch = sys.modules["torch"]
    norms = [torch.linalg.vector_norm(one.detach(), dtype=torch.float64) for one in gradients]
    return torch.stack(norms).norm() if norms else 0.0


def read_later(values: list[Any]) -> Callable[[], list[float] | None]:
    """Gives None until the GPU has got to them, so that nothing waits for it."""
    torch = sys.modules["torch"]
    cards = [one.device for one in values if getattr(one, "is_cuda", False)]
    if not cards:
        return lambda: [float(one) for one in values]
    copies = [one.to("cpu", non_blocking=True) if torch.is_tensor(one) else one for one in values]
    copied = torch.cuda.Event()
    copied.record(torch.cuda.current_stream(cards[0]))
    return lambda: [float(one) for one in copies] if copied.query() else None
