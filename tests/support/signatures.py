"""Signatures as people read them: names and defaults, without annotations."""

import inspect
import re

import clbackend as clb

OPERATORS = {
    name: it
    for name, it in inspect.getmembers(clb)
    if inspect.isfunction(it) and it.__module__.startswith("clbackend.api.functions.")
}


def signature_of(function):
    signature = inspect.signature(function)
    bare = [it.replace(annotation=it.empty) for name, it in signature.parameters.items() if name != "self"]
    text = str(signature.replace(parameters=bare, return_annotation=signature.empty))
    text = re.sub(r"<class 'numpy\.(\w+)'>", r"np.\1", text)
    return re.sub(r"<(\w+\.\w+): \d+>", r"\1", text).replace("'", '"')
