"""`torch.autograd`."""

from ..flags import ImmediateSwitch, Switch
from ..functions import Function
from . import forward_ad, function, graph
from .checks import GradcheckError, gradcheck, gradgradcheck
from .passes import Variable, backward, grad

__all__ = [
    "Function", "GradcheckError", "Variable", "backward", "detect_anomaly", "forward_ad",
    "function", "grad", "gradcheck", "gradgradcheck", "graph", "set_detect_anomaly",
]  # fmt: skip


def detect_anomaly(check_nan: bool = True) -> Switch:
    """Makes backward raise where a node returns NaN (ERR-5)."""
    return Switch(detects_anomalies=check_nan)


def set_detect_anomaly(mode: bool, check_nan: bool = True) -> Switch:
    return ImmediateSwitch(detects_anomalies=mode and check_nan)
