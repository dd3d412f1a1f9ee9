"""Errors that name the rule they enforce."""

from __future__ import annotations


class LinAlgError(RuntimeError):
    """A matrix lacks a property that an operator needs, such as being invertible."""


def violation(rule: str, message: str, kind: type[Exception] = RuntimeError) -> Exception:
    """An exception of exactly the type that PyTorch raises, with the rule's id attached."""
    error = kind(f"{message} [{rule}]")
    vars(error)["rule"] = rule
    return error


def invalid_call(message: str, kind: type[Exception] = RuntimeError) -> Exception:
    return violation("OP-6", message, kind)


def require(holds: object, message: str, kind: type[Exception] = RuntimeError) -> None:
    if not holds:
        raise invalid_call(message, kind)


def rule_of(error: BaseException) -> str | None:
    return getattr(error, "rule", None)
