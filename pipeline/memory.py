"""Recognise that memory has run out, which Python and its libraries report in several ways."""

import errno

_SYMPTOMS = ("can't start new thread", "failed to map segment", "std::bad_alloc")


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, ImportError | RuntimeError):
        return any(symptom in str(error) for symptom in _SYMPTOMS)
    return isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM


def out_of_memory_message(error: BaseException) -> str:
    """
    >>> print(out_of_memory_message(MemoryError()))  # doctest: +ELLIPSIS
    out of memory; ...
    """
    cause = f" ({str(error).splitlines()[-1]:.200})" if str(error).strip() else ""
    return (
        f"out of memory{cause}; use fewer workers or smaller samples, or allow more memory. "
        "A run keeps its finished work"
    )
